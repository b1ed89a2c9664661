"""stream-rec beside River, rtrec, implicit and EASE: the same protocol, in the same run.

    pip install -r benchmarks/requirements.txt
    python benchmarks/compare.py ml-100k ml-1m ml-latest-small --write

A source with no ratings is compared with a shop's own rules, under the name of its folder. Speed is
timed last, on one core and the first two sources. `--write` puts the tables into
docs/benchmarks.md, and the first source's recall over time into docs/recall.svg.
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from multiprocessing import get_context
from pathlib import Path

import quality
import speed
from threadpoolctl import threadpool_limits
from timing import markdown

from stream_rec.replay.reader import read_ratings
from stream_rec.replay.report.replay import recall_chart

DOCS = Path(__file__).parent.parent / "docs"
CHARTED = ("blend", "EASE, last ten items", "implicit ALS", "River BiasedMF", "popularity")


def show(name, rows, write):
    text = markdown(rows)
    print(text, end="\n\n", flush=True)
    if write:
        page = DOCS / "benchmarks.md"
        between = rf"(?s)(?<=<!-- {name} -->\n).*?(?=<!-- end -->)"
        page.write_text(re.sub(between, lambda _: text + "\n", page.read_text()))


def one_core():
    import_module("implicit")  # the limit holds only for the libraries that are loaded
    threadpool_limits(1)


def measure(source):
    stream = read_ratings(source, quiet=True)
    return quality.measure(stream) if stream.rated else quality.measure_events(stream)


def compare_lists(sources, write):
    """Each source has a process of its own, and the tables grow as the results come in."""
    rated, unrated = [], {}
    with ProcessPoolExecutor(mp_context=get_context("spawn"), initializer=one_core) as pool:
        for source, found in zip(sources, pool.map(measure, sources), strict=True):
            if isinstance(found, list):
                unrated[Path(source).parent.name] = found
                show("events", quality.events_table(unrated), write)
            else:
                rated.append(found)
                show("quality", quality.table(rated), write)
    if rated and write:
        (DOCS / "recall.svg").write_text(recall_chart(quality.only(rated[0], CHARTED)))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sources", nargs="+", metavar="SOURCE")
    parser.add_argument("--only", choices=["quality", "speed"])
    parser.add_argument("--write", action="store_true", help="update the docs")
    args = parser.parse_args()
    if args.only != "speed":
        compare_lists(args.sources, args.write)
    if args.only != "quality":
        one_core()
        show("speed", list(speed.table(args.sources[0], args.sources[:2][-1])), args.write)


if __name__ == "__main__":
    main()
