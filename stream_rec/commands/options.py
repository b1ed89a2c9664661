"""Command-line options that several commands share."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, get_args

import typer

from stream_rec import settings

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command a flag for each setting, and `--set NAME=VALUE`.

    The command's parameter `chosen` receives those that a flag or the environment names.
    """

    @functools.wraps(command)
    def run(assignments: list[str] | None, **options: Any) -> None:
        texts = {name: options.pop(name) for name in settings.FIELDS}
        for assignment in assignments or ():
            name, _, text = assignment.partition("=")
            texts[name.replace("-", "_")] = text
        chosen = {name: settings.parse(name, t) for name, t in texts.items() if t is not None}
        command(chosen=settings.from_environment() | chosen, **options)

    own = [p for p in inspect.signature(command).parameters.values() if p.name != "chosen"]
    flags = [
        _option(name, str, typer.Option(help=get_args(kind)[1].description))
        for name, kind in settings.FIELDS.items()
    ]
    any_setting = typer.Option("--set", metavar="NAME=VALUE", help="Any setting, by its name.")
    parameters = [*own, *flags, _option("assignments", list[str], any_setting)]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _option(name: str, kind: Any, option: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
