"""Values as text, for messages, terminals and reports."""

from datetime import UTC, datetime


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def day(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d}"


def printable(value: object) -> str:
    """Tabs, line ends and terminal escapes are shown, not obeyed."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in str(value))
