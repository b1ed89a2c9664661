"""`stream-rec experiment`."""

import json
import sys
from importlib.util import find_spec
from typing import Annotated, Any

import typer

from stream_rec.commands.options import Json, Report, check_outputs, with_settings
from stream_rec.settings import Settings

from ..reader import options

# Every user is scored against every item, many times over.
FEWEST_RATINGS, MOST_RATINGS = 500, 5_000_000
MOST_ROWS = 50_000  # users, or items


@options.with_reading
@with_settings
def experiment(
    source: options.Source,
    reading: options.Reading,
    chosen: dict[str, Any],
    as_json: Json = False,
    report: Report = None,
    splits: Annotated[int, typer.Option(min=1, help="Random splits; 1 for a quick look.")] = 10,
    limit: Annotated[
        int, typer.Option(min=1, metavar="N", help="Use the first N events.", show_default=False)
    ] = sys.maxsize,
    items: options.Items = None,
) -> None:
    """Compare KNN-GBDT with LDA, SVD and CMF on random 70/30 splits, and cross-validate RMSE."""
    from ..reader.sources import paths  # not needed for --help
    from . import tables
    from .data import Dataset
    from .run import Experiment

    if not find_spec("sklearn"):
        raise ValueError("LDA needs scikit-learn: pip install scikit-learn")
    check_outputs([report] if report else [], paths(source, items))
    file = reading.ratings(source, chosen)
    if (count := min(file.count, limit)) > MOST_RATINGS:
        raise ValueError(f"the experiment takes at most {MOST_RATINGS:,} events: use --limit")
    chosen = {"scale": file.scale} | chosen
    described = items or file.catalogue
    catalogue = reading.items(described, file) if described else None
    data = Dataset.of(next(file.batches(count)), catalogue, Settings.of(**chosen))
    _check_size(len(data), *data.shape)
    run = Experiment(data, chosen, splits, lambda stage: print(stage, file=sys.stderr))
    results: dict[str, Any] = {"source": file.name, "ratings": len(data), "splits": splits}
    results |= run.compare() | run.study()
    results |= run.cross_validate() if file.rated else {"folds": 0, "rmse": {}}
    if as_json:
        print(json.dumps(results))
    else:
        tables.show(results)
    if report:
        report.write_text(tables.page(results), encoding="utf-8")
        print(f"Wrote the report to {report}", file=sys.stderr)


def _check_size(ratings: int, users: int, items: int) -> None:
    if ratings < FEWEST_RATINGS:
        raise ValueError(f"the experiment needs {FEWEST_RATINGS} ratings or more; got {ratings}")
    if max(users, items) > MOST_ROWS:
        raise ValueError(
            f"{users:,} users and {items:,} items are too many to compare exactly: use --limit, "
            "or `stream-rec replay`, which has no such bound"
        )
