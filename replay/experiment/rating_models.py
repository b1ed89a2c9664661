"""The rating models fitted to a fixed set of ratings, over many passes, and their blend."""

from typing import Any

import numpy as np

from stream_rec.events import Event
from stream_rec.models import factors
from stream_rec.models.engine import Engine
from stream_rec.models.factored import Factored
from stream_rec.models.factors import BiasSVD
from stream_rec.models.optional.refitted import with_values
from stream_rec.models.optional.svd import less_biases
from stream_rec.ranking import training
from stream_rec.ranking.trees import Forest
from stream_rec.settings import Settings
from stream_rec.state.cells import STARS
from stream_rec.state.history import CHUNK, as_events

from .data import Dataset
from .knn_gbdt import as_records
from .measures import BLOCK
from .neighbours import as_matrix, nearest

ONLINE = ("funksvd", "biassvd", "svdpp", "dual_svdpp", "fused_svdpp", "fm")
BATCH = ("als", "svd")
# Many passes want smaller steps and a firmer penalty than a stream's single one.
MANY_PASSES = {"factors": 48, "learning_rate": 0.045, "regularisation": 0.1}
EPOCHS = 25
HOLD_OUT = 0.1  # of the training part, on which the blend is fitted
NEIGHBOURS = 200
PRIOR_SUPPORT = 0.1  # draws a prediction from few neighbours towards the baseline


def fit(known: Dataset, settings: Settings, epochs: int = EPOCHS) -> Engine:
    """An engine whose models have learned these ratings. Row numbers are those of `known`."""
    engine = Engine(settings, fits_inline=False)
    engine.state.users.reserve(known.shape[0])
    engine.state.items.reserve(known.shape[1])
    for item, categories in enumerate(known.categories):
        if categories:
            engine.catalogue.describe(item, Event(categories=categories))
            for model in engine.models:
                model.item_described(item)
    engine.updates = []
    events = as_events(known.users, known.items, known.stars, 0)
    events["offset"] = np.arange(len(known))
    engine.learn(events)
    steps = np.concatenate([update.content["step"] for update in engine.updates])  # type: ignore
    steps["user"], steps["user_side"] = known.users[steps["offset"]], True
    steps["sequence"] = list(map(engine.state.sequences.find, steps["pseudonym"].tolist()))
    engine.updates = None
    engine.install(engine.fit_job()())
    for model in engine.models:
        if isinstance(model, BiasSVD):
            _run_epochs(model, steps, epochs)
    return engine


def predict(model: Factored, users: np.ndarray, items: np.ndarray) -> np.ndarray:
    state, history = model.context.state, model.context.history
    user_terms = np.array([model.user_terms(history.query(u)) for u in range(state.users.count)])
    item_terms = model.item_terms(np.arange(state.items.count, dtype=np.int32))
    return np.einsum("rk,rk->r", user_terms[users], item_terms[items])


def errors(
    known: Dataset, test: Dataset, chosen: dict[str, Any], rng: np.random.Generator
) -> dict[str, float]:
    """Each model's RMSE in stars, and that of their blend."""
    rest, held_out = known.split(HOLD_OUT, rng)
    predictions = _predictions(rest, held_out, chosen)
    examples = as_records(rated=_features(rest, held_out, predictions).T, stars=held_out.stars)
    average = Forest.linear(
        (np.arange(examples["rated"].shape[1]) < len(predictions)) / len(predictions)
    )
    forest = training.fit_rating(examples, average, 0)
    predictions = _predictions(known, test, chosen)
    predictions["blend"] = forest.score(_features(known, test, predictions))
    return {
        name: float(np.sqrt(np.square(stars.clip(known.stars.min(), STARS) - test.stars).mean()))
        for name, stars in predictions.items()
    }


def _run_epochs(model: BiasSVD, steps: np.ndarray, epochs: int) -> None:
    """The rate falls to nothing. Each pass brings the biases' prior anew, or it would wash out."""
    notes, rate = np.zeros(CHUNK, model.note), model.context.settings.learning_rate
    for epoch in range(epochs):
        model.set_rate(rate * (1 - epoch / epochs))
        for rows in (model.users.rows, model.items.rows) if epoch else ():
            counts = rows["ratings"] + factors.BIAS_PRIOR
            rows["bias"] *= counts / (counts + factors.BIAS_PRIOR)
            rows["ratings"] = counts * (rows["ratings"] > 0)
        for start in range(0, len(steps), len(notes)):
            model.learn(steps[start : start + len(notes)], notes)


def _predictions(known: Dataset, asked: Dataset, chosen: dict[str, Any]) -> dict[str, np.ndarray]:
    online = fit(known, Settings.of(**MANY_PASSES | chosen | {"models": ONLINE}))
    batch = fit(known, Settings.of(**chosen | {"models": BATCH}))
    models = [model for model in (*online.models, *batch.models) if isinstance(model, Factored)]
    return {model.name: predict(model, asked.users, asked.items) for model in models} | {
        "knn": _knn_with_baselines(known, asked, by_item=True),
        "user_knn": _knn_with_baselines(known, asked, by_item=False),
    }


def _knn_with_baselines(known: Dataset, asked: Dataset, by_item: bool) -> np.ndarray:
    """r̂ = b + Σ sim·(r − b) / Σ sim, by the improved similarity of the residuals r − b."""
    mean = known.stars.mean()
    residuals, of_users, of_items = less_biases(with_values(known.matrix, known.matrix.data - mean))
    predicted = mean + of_users[asked.users] + of_items[asked.items]
    rows, columns = (asked.items, asked.users) if by_item else (asked.users, asked.items)
    residuals = residuals.T.tocsr() if by_item else residuals
    rated = with_values(residuals, np.ones_like(residuals.data))
    weights = as_matrix(*nearest(residuals, NEIGHBOURS), NEIGHBOURS)
    size = max(BLOCK // residuals.shape[1], 1)
    for start in range(0, residuals.shape[0], size):
        block, inside = weights[start : start + size], rows // size == start // size
        shifts = (block @ residuals).toarray() / ((block @ rated).toarray() + PRIOR_SUPPORT)
        predicted[inside] += shifts[rows[inside] - start, columns[inside]]
    return predicted


def _features(known: Dataset, asked: Dataset, predictions: dict[str, np.ndarray]) -> np.ndarray:
    """A row a feature: the predictions, then what says how far to trust each."""
    features = list(predictions.values())
    for own, rows, count in zip(
        (known.users, known.items), (asked.users, asked.items), known.shape, strict=True
    ):
        counts = np.bincount(own, minlength=count) + 1
        means = (np.bincount(own, known.stars, count) + known.stars.mean()) / counts
        variances = np.bincount(own, (known.stars - means[own]) ** 2, count) / counts
        features += [np.log(counts)[rows], means[rows], variances[rows]]
    return np.array(features, np.float32)
