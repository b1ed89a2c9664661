"""What each default model adds, and how the blend fares on streams of other shapes.

python benchmarks/parts.py models SOURCE [--every 5]
python benchmarks/parts.py shapes
"""

import argparse
from dataclasses import replace

from stream_rec.replay import replay
from stream_rec.replay.generate import SHAPES, generate
from stream_rec.replay.reader import read_ratings
from stream_rec.settings import Settings


def models(source, every):
    ratings, defaults = read_ratings(source, quiet=True), Settings.of().models
    variants = {"defaults": {}, "fixed formula": {"blend": False}} | {
        f"without `{name}`": {"models": [other for other in defaults if other != name]}
        for name in defaults
    }
    print("| Settings | Recall@10 of liked items | RMSE |\n|---|---|---|")
    for label, settings in variants.items():
        result = replay(ratings, every=every, **settings)
        print(f"| {label} | {result.recall_liked:.3f} | {result.rmse:.3f} |", flush=True)


def shapes(every, events):
    print("| Generated stream | Blend | Trending | Best single model |\n|---|---|---|---|")
    for name, shape in SHAPES.items():
        part = events / shape.events
        shape = replace(shape, events=events, users=int(part * shape.users), days=part * shape.days)
        result = replay(generate(shape), every=every)
        singles = {k: v.recall_liked for k, v in result.baselines.items() if v.recall_liked}
        trending = singles.pop("trending")
        best = max(singles, key=singles.get)
        cells = f"{result.recall_liked:.3f} | {trending:.3f} | {singles[best]:.3f} ({best})"
        print(f"| {name} | {cells} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("what", choices=["models", "shapes"])
    parser.add_argument("source", nargs="?")
    parser.add_argument("--every", type=int, default=5, help="score one list in so many")
    parser.add_argument("--events", type=int, default=30_000, help="of a generated stream")
    args = parser.parse_args()
    if args.what == "models":
        models(args.source, args.every)
    else:
        shapes(args.every, args.events)
