"""The `stream-rec` command. A command's module is imported only when that command is called."""

import codecs
import io
import json
import sys
from pkgutil import resolve_name
from typing import Annotated, Any

import typer

# name: (where it lives, what it does)
COMMANDS = {
    "demo": ("stream_rec.replay.demo:demo", "Replay a generated stream; needs no service."),
    "replay": ("stream_rec.replay.command:replay", "Measure the lists on past events."),
    "publish": ("stream_rec.replay.publish:publish", "Send a file to Kafka in time order."),
    "consume": ("stream_rec.consumers.commands:consume", "Learn from Kafka, publish to Redis."),
    "train": ("stream_rec.consumers.commands:train", "Retrain the blender periodically."),
    "top": ("stream_rec.commands.top:top", "Print a user's list."),
    "status": ("stream_rec.commands.status:status", "Show events learned, lag and live recall."),
    "results": ("stream_rec.commands.results:results", "Show clicks and purchases by variant."),
    "export": ("stream_rec.consumers.commands:export", "Write the state in Redis to a file."),
    "import": ("stream_rec.consumers.commands:import_", "Load a model file into Redis."),
    "rebuild": ("stream_rec.commands.rebuild:rebuild", "Learn the stored histories again."),
    "serve": ("stream_rec.serve.command:serve", "Serve the HTTP API and the dashboard."),
    "experiment": ("stream_rec.replay.experiment.command:experiment", "Compare methods offline."),
}


def main() -> None:
    app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None)
    app.callback(help="A streaming recommender: events in, fresh top-N lists out.")(_options)
    for name, (home, summary) in COMMANDS.items():
        called = sys.argv[1:2] == [name]
        app.command(name, short_help=summary)(resolve_name(home) if called else _not_called)
    _escape_what_stdout_cannot_encode()
    try:
        app()
    except (ValueError, OSError) as error:  # bad input or surroundings, not a bug: no traceback
        sys.exit(f"error: {error}")


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"stream-rec {version('stream-rec')}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    pass


def _escape_what_stdout_cannot_encode() -> None:
    """As JSON does. In an encoding other than UTF-8, only ASCII is JSON to every reader."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        codecs.register_error("json", _escape)
        plain = "--json" in sys.argv and codecs.lookup(sys.stdout.encoding).name != "utf-8"
        sys.stdout.reconfigure(encoding="ascii" if plain else None, errors="json")


def _escape(error: Any) -> tuple[str, int]:
    return json.dumps(error.object[error.start : error.end])[1:-1], error.end


def _not_called() -> None:
    """Stands in for a command whose module is not imported."""
