"""How good the lists are, beside the peers, in one replay for each source."""

import warnings
from dataclasses import replace

import peers

from stream_rec.replay import replay

LARGE = 300_000  # events
SESSION = 10  # with fewer events a user, the users are sessions
RTREC_ITEMS = 5_000  # with more, or on a large source, rtrec is too slow to wait for
OWN = ("item_neighbours", "user_neighbours", "svdpp", "embedding", "puresvd", "sequence")
SHOP = ("own items", "session KNN", "user KNN", "popular lately", "implicit ALS, last ten items")


def measure(ratings):
    large = ratings.count > LARGE
    refit_every = _refit_every(ratings)
    rivals = [_als(ratings), peers.KNN(refit_every), peers.EASE(refit_every)]
    if not large and len(set(ratings.frame()["item"])) <= RTREC_ITEMS:
        rivals.append(peers.Rtrec(refit_every))
    return _replay(ratings, rivals, every=40 if large else 5, river=True)


def _refit_every(stream):
    return 20_000 if stream.count > LARGE else 2_000


def _als(stream):
    """Its best settings differ much by the stream. Short sessions want a high confidence."""
    if stream.count < SESSION * len(set(stream.frame()["user"])):
        return peers.ALS(_refit_every(stream), 128, regularization=100.0, alpha=150.0)
    if stream.count > LARGE:
        return peers.ALS(_refit_every(stream), 64, regularization=10.0, alpha=2.0)
    return peers.ALS(_refit_every(stream), 64, regularization=30.0, alpha=5.0)


def _replay(stream, rivals=(), **options):
    """The result leaves its model behind, so that it can go to another process."""
    with warnings.catch_warnings(action="ignore"):  # the peers' own
        result = replay(stream, rivals={rival.name: rival for rival in rivals}, **options)
    return replace(result, model=None)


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
        *(row(f"our `{name}` alone", name, "recall_liked") for name in OWN if name in scores[0]),
        row("stream-rec: 95% margin", "stream-rec", "margin"),
        row("stream-rec: share of items ever listed", "stream-rec", "coverage", ".0%"),
        row("stream-rec: mean rating of the hits", "stream-rec", "hit_rating", ".2f"),
        row("stream-rec: progressive RMSE", "stream-rec", "rmse"),
        row("River BiasedMF: progressive RMSE", "River BiasedMF", "rmse"),
    ]


def measure_events(events):
    """A stream with no ratings: with repeats allowed, and with new items only."""
    return [
        _replay(events, [peers.UserKNN("none")], every=4, exclude_seen="none"),
        _replay(events, [peers.UserKNN("all"), _als(events)], every=4, exclude_seen="all"),
    ]


def events_table(results):
    """A row a replay. Cells are recall@10, with NDCG@10 in brackets."""

    def cell(scores):
        return f"{scores.recall_liked:.3f} ({scores.ndcg_liked:.3f})" if scores else ""

    def row(name, result):
        lists = "with repeats" if result.settings["exclude_seen"] == "none" else "new items only"
        best = max(
            result.baselines.keys() & OWN, key=lambda name: result.baselines[name].recall_liked
        )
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
