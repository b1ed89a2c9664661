"""How good the lists are, beside the peers, in one replay for each source."""

import warnings
from dataclasses import replace

import peers

from stream_rec.replay import replay

LARGE = 300_000  # events
RTREC_ITEMS = 5_000  # with more, or on a large source, rtrec is too slow to wait for
OWN = ("item_neighbours", "user_neighbours", "svdpp", "embedding", "puresvd", "sequence")
SHOP = ("own items", "session KNN", "popular lately", "implicit ALS, last ten items")


def measure(ratings):
    large = ratings.count > LARGE
    kinds = [peers.ALS, peers.KNN, peers.EASE]
    if not large and len(set(ratings.frame()["item"])) <= RTREC_ITEMS:
        kinds.append(peers.Rtrec)
    rivals = {kind.name: kind(20_000 if large else 2_000) for kind in kinds}
    with warnings.catch_warnings(action="ignore"):  # the peers' own
        return replay(ratings, every=40 if large else 5, rivals=rivals, river=True)


def table(results):
    """Recall@10 of liked items, a column a source; then more about our lists."""
    scores = [{"stream-rec": result} | result.baselines for result in results]
    names = [name for name, row in scores[0].items() if row.recall_liked is not None]
    names = [name for name in names if name not in (*OWN, "content")]  # there is no catalogue
    names.sort(key=lambda name: -scores[0][name].recall_liked)

    def row(label, name, field, form=".3f"):
        values = (getattr(column.get(name), field, None) for column in scores)
        return [label, *("not run" if value is None else format(value, form) for value in values)]

    return [
        ["Recall@10 of liked items", *(f"{r.source} (1 list in {r.every})" for r in results)],
        *(row(name, name, "recall_liked") for name in names),
        *(row(f"our `{name}` alone", name, "recall_liked") for name in OWN),
        row("stream-rec: 95% margin", "stream-rec", "margin"),
        row("stream-rec: share of items ever listed", "stream-rec", "coverage", ".0%"),
        row("stream-rec: mean rating of the hits", "stream-rec", "hit_rating", ".2f"),
        row("stream-rec: progressive RMSE", "stream-rec", "rmse"),
        row("River BiasedMF: progressive RMSE", "River BiasedMF", "rmse"),
    ]


def measure_events(events):
    """A stream with no ratings: with repeats allowed, and with new items only."""
    rivals = {peers.ALS.name: peers.ALS(20_000 if events.count > LARGE else 2_000)}
    with warnings.catch_warnings(action="ignore"):
        return [
            replay(events, every=4, exclude_seen="none"),
            replay(events, every=4, exclude_seen="all", rivals=rivals),
        ]


def events_table(results):
    """A row a replay. Cells are recall@10, with NDCG@10 in brackets."""

    def cell(scores):
        return f"{scores.recall_liked:.3f} ({scores.ndcg_liked:.3f})" if scores else ""

    def row(name, result):
        lists = "with repeats" if result.settings["exclude_seen"] == "none" else "new items only"
        best = max(OWN, key=lambda name: result.baselines[name].recall_liked)
        others = (cell(result.baselines.get(name)) for name in SHOP)
        return [name, lists, cell(result), *others, f"{cell(result.baselines[best])}, `{best}`"]

    header = ["Stream", "Lists", "stream-rec", *SHOP, "Our best model alone"]
    return [header, *(row(name, result) for name, both in results.items() for result in both)]


def only(result, names):
    """The result with fewer lines, for a chart."""
    windows = [
        replace(window, recall_liked={name: window.recall_liked[name] for name in names})
        for window in result.windows
    ]
    return replace(result, windows=windows)
