"""The whole experiment: which method is fitted to what, and the results as plain JSON."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import cached_property, partial
from typing import Any

import numpy as np

from stream_rec.recommender import Recommender
from stream_rec.state.cells import STARS

from . import baselines, knn_gbdt, rating_models
from .data import Dataset
from .knn_gbdt import BLEND, HOLD_OUT, Design
from .measures import HEADLINE, LENGTHS, Quality, Scorer, measure

TEST_SHARE = 0.3
FOLDS = 5
STUDIED_SPLITS = 3  # splits on which KNN-GBDT's parts are varied, as in the article
SWEEP = (10, 50, 100, 200, 300, 400)
VARIANTS = {
    "plain similarity": Design(one_sided=0.0, reduced=False),
    "improved similarity": Design(reduced=False),
    "reduced by SVD": Design(whole=False),
    "improved and reduced": Design(),
}


class Experiment:
    def __init__(
        self, data: Dataset, chosen: dict[str, Any], splits: int, progress: Callable[[str], None]
    ) -> None:
        self._data, self._chosen, self._splits, self._progress = data, chosen, splits, progress
        self._settings = Recommender(**chosen).settings  # a bad model is refused now

    @cached_property
    def _trials(self) -> dict[str, list[tuple[baselines.Options, float]]]:
        """Each baseline's, best first. They are tuned inside the first training part."""
        inner = self._split(0)[0].split(HOLD_OUT, self._rng("tuning"))
        trials = {}
        for name in baselines.BASELINES:
            self._progress(f"Tuning {name}")
            trials[name] = baselines.tune(name, *inner)
        return trials

    @property
    def _tuned(self) -> dict[str, baselines.Options]:
        return {name: tried[0][0] for name, tried in self._trials.items()}

    def compare(self) -> dict[str, Any]:
        """Every method on every split."""
        tuned, found = self._tuned, defaultdict(list)
        for split in range(self._splits):
            self._progress(f"Comparing on split {split + 1} of {self._splits}")
            known, test = self._split(split)
            for scorer in (
                knn_gbdt.fit(known, Design(), self._rng("trees", split), singles=True),
                *(baselines.fit(name, known, options) for name, options in tuned.items()),
            ):
                for name, quality in measure(scorer, known, test).items():
                    found[name].append(quality)
        sets: dict[str, dict[str, float]] = defaultdict(dict)
        for name in [name for name in found if "/" in name]:
            order, neighbours = name.split("/")
            sets[neighbours][order] = _mean(each["recall"][HEADLINE] for each in found.pop(name))
        tuning = {
            name: [{"options": options, "recall": recall} for options, recall in tried]
            for name, tried in self._trials.items()
        }
        spread = _over_splits(found, np.std)
        return _over_splits(found, np.mean) | {"spread": spread, "sets": sets, "tuning": tuning}

    def study(self) -> dict[str, Any]:
        """KNN-GBDT with other K and similarities, and CMF with K factors."""
        designs = {*VARIANTS.values(), *(Design(k) for k in SWEEP)}
        trees, cmf, online = defaultdict(list), defaultdict(list), []
        for split in range(studied := min(self._splits, STUDIED_SPLITS)):
            self._progress(f"Varying K and the similarity on split {split + 1} of {studied}")
            known, test = self._split(split)
            for design in designs:
                fit = partial(knn_gbdt.fit, known, design, self._rng("trees", split))
                trees[design].append(_timed(fit, known, test))
            online.append(_timed(partial(baselines.streaming, known, self._chosen), known, test))
            for k in SWEEP if not split else ():
                fit = partial(baselines.fit, "cmf", known, self._tuned["cmf"] | {"rank": k})
                cmf[k].append(_timed(fit, known, test))
        variants = {name: _means(trees[design]) for name, design in VARIANTS.items()}
        return {
            "studied_splits": studied,
            "sweep": {k: {BLEND: _means(trees[Design(k)]), "cmf": _means(cmf[k])} for k in SWEEP},
            "variants": variants | {"the streaming recommender": _means(online)},
        }

    def cross_validate(self) -> dict[str, Any]:
        """RMSE on the ratings' own scale, over as many of the folds as there are splits."""
        data, (low, high), found = self._data, self._settings.scale, []
        for fold in range(min(self._splits, FOLDS)):
            self._progress(f"Predicting ratings on fold {fold + 1} of {FOLDS}")
            inside = np.arange(len(data)) % FOLDS == fold
            parts = data.part(~inside), data.part(inside)
            errors = rating_models.errors(*parts, self._chosen, self._rng("fold", fold))
            found.append({name: error * (high - low) / STARS for name, error in errors.items()})
        return {"folds": len(found), "rmse": _means(found)}

    def _split(self, number: int) -> tuple[Dataset, Dataset]:
        return self._data.split(TEST_SHARE, self._rng("split", number))

    def _rng(self, purpose: str, number: int = 0) -> np.random.Generator:
        return np.random.default_rng([self._settings.seed, number, *purpose.encode()])


def _timed(fit: Callable[[], Scorer], known: Dataset, test: Dataset) -> dict[str, float]:
    """The CPU time is that of fitting and of making every list."""
    started = time.process_time()
    [quality] = measure(fit(), known, test).values()
    seconds = time.process_time() - started
    return {name: by_length[HEADLINE] for name, by_length in quality.items()} | {"seconds": seconds}


def _over_splits(found: dict[str, list[Quality]], summary: Callable[..., Any]) -> dict[str, Any]:
    return {
        name: {
            method: {n: float(summary([each[name][n] for each in splits])) for n in LENGTHS}
            for method, splits in found.items()
        }
        for name in ("recall", "precision", "f1")
    }


def _means(rows: list[dict[str, float]]) -> dict[str, float]:
    return {name: _mean(row[name] for row in rows) for name in rows[0]}


def _mean(values: Iterable[float]) -> float:
    return float(np.mean(list(values)))
