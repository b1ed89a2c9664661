"""Command-line options that several commands share."""

import functools
import inspect
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

import stream_rec
from stream_rec import settings
from stream_rec.storage.deployment import Deployment

Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, typer.Option(help="Write one HTML page to this file.")]
ModelFile = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Read a model file in place of Redis.")
]
Partitions = Annotated[
    int | None, typer.Option(min=1, help="Partitions of the topic, if this command creates it (1).")
]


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
    return with_parameters(run, [*own, *flags, _option("assignments", list[str], any_setting)])


def with_parameters(
    command: Callable[..., None], parameters: Iterable[inspect.Parameter]
) -> Callable[..., None]:
    """Show these parameters to Typer, in place of the command's own."""
    named = [parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in parameters]
    command.__signature__ = inspect.Signature(named)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in named}
    return command


def open_model(file: Path | None) -> Any:
    """A `Recommender` from the file, or else a `Client` of the state in Redis, which must exist."""
    if file:
        return stream_rec.Recommender.load(file)
    from stream_rec.storage.redis import meta  # not needed for --help
    from stream_rec.storage.redis.connection import Store

    meta.require(Store(Deployment.of()))
    return stream_rec.Client()


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Fail now, not after the work is done."""
    taken = {path.resolve() for path in inputs}
    for path in outputs:
        same = path.exists() and any(map(path.samefile, filter(Path.exists, taken)))
        if same or path.resolve() in taken:  # a hard link is another name for one file
            raise ValueError(f"will not write to {path}: this command already uses that file")
        if path.is_dir() or not (path.parent.is_dir() and os.access(path.parent, os.W_OK)):
            raise OSError(f"cannot write to {path}: name a file in a folder that you can write to")
        taken.add(path.resolve())


def _option(name: str, kind: Any, option: Any) -> inspect.Parameter:
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(
        name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation
    )
