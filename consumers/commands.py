"""`stream-rec consume`, `train`, `export` and `import`."""

import logging
import signal
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from stream_rec.commands.options import Partitions, with_settings
from stream_rec.storage.deployment import Deployment

# The modules that do the work load numba, so each command imports them once its flags are read.

File = Annotated[Path, typer.Argument(help="A model file, as Recommender.save writes it.")]


@with_settings
def consume(
    chosen: dict[str, Any],
    until_idle: Annotated[
        bool, typer.Option("--until-idle", help="Stop on catching up with the topic.")
    ] = False,
    skip_gap: Annotated[
        bool, typer.Option("--skip-gap", help="Accept that the topic lacks records, and read on.")
    ] = False,
    partitions: Partitions = None,
) -> None:
    """Learn the topic's events, and keep the state in Redis. Start more to share the work."""
    from stream_rec.runtime import warming

    from .learner import Learner

    _start_log()
    learner = Learner(Deployment.of(), chosen, partitions)
    _stop_on_signals(learner.stop)
    warming.tune_interpreter()
    learner.run(until_idle, skip_gap)


def train(
    once: Annotated[bool, typer.Option("--once", help="Train now, and stop.")] = False,
    rollback: Annotated[
        bool, typer.Option("--rollback", help="Go back to the blender before the live one.")
    ] = False,
    every: Annotated[
        float, typer.Option(min=0.1, metavar="SECONDS", help="Time between two trainings.")
    ] = 600,
) -> None:
    """Retrain the blender on recent examples, and promote it if it beats the live one."""
    from stream_rec.runtime.schedule import describe

    from .trainer import Trainer

    _start_log()
    trainer = Trainer(Deployment.of())
    if rollback:
        version = trainer.roll_back()
        print(f"rolled back to {f'blender {version}' if version else 'the fixed formula'}")
    elif once:
        print(describe(trainer.train()))
    else:
        _stop_on_signals(trainer.stop)
        trainer.run(every)


def export(file: File) -> None:
    """Write the latest checkpoint, with its blenders and Kafka offsets, to a model file."""
    from .transfer import exported

    _start_log()
    if file.is_dir() or not file.parent.is_dir():
        raise OSError(f"cannot write to {file}: name a file in a folder that exists")
    model = exported(Deployment.of())
    model.save(file)
    print(f"Wrote {_contents(model)} to {file}")


def import_(
    file: File,
    partitions: Annotated[
        int | None,
        typer.Option(
            min=1, help="Split the users into so many partitions; the topic grows to fit."
        ),
    ] = None,
) -> None:
    """Load a model file into an empty prefix, and publish its lists."""
    from .transfer import import_file

    _start_log()
    deployment = Deployment.of()
    model = import_file(deployment, file, partitions)
    print(f"Imported {_contents(model)} under {deployment.prefix!r}")


def _contents(model: Any) -> str:
    state = model.engine.state
    return f"{len(state.users.rows):,} users and {len(state.items.rows):,} items"


def _start_log() -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    logging.getLogger("kafka").setLevel(logging.CRITICAL)  # it retries aloud; we report the outcome


def _stop_on_signals(stop: Callable[[], None]) -> None:
    """The first signal stops in good order, and a second at once."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
