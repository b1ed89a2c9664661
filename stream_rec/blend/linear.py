"""The linear fits from which the trees start.

Most of what the features say is additive, and a line learns that from far fewer examples than
trees do. Each fit is pulled towards the fixed formula, so few examples cannot lead it far astray.
"""

import numpy as np

CHOICE_L2 = 120.0
RATING_L2 = 1000.0
NEWTON_STEPS = 8
SETTLED = 2e-3  # expected gain in log-likelihood a label, below which they stop
LEAST_SPREAD = 1e-4  # a feature that varies less gets no weight of its own


def softmax(scores: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each row's chance within its list, where a row stands for `weights` candidates."""
    shares = weights * np.exp(scores - scores.max(axis=1, keepdims=True))
    return shares / (shares.sum(axis=1, keepdims=True) + 1e-30)


def fit_choice(
    features: np.ndarray, labels: np.ndarray, weights: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Newton's method on the conditional logit: a softmax within each list."""
    within = features - features.mean(axis=1, keepdims=True)
    rows, totals = within.reshape(labels.size, -1), labels.sum(axis=1, keepdims=True)
    penalty = CHOICE_L2 * _variances(rows)

    def loss(slopes: np.ndarray) -> float:
        chances = softmax((rows @ slopes).reshape(labels.shape), weights)
        return penalty @ (slopes - prior) ** 2 / 2 - (labels * np.log(chances + 1e-30)).sum()

    slopes = prior
    for _ in range(NEWTON_STEPS):
        shares = softmax((rows @ slopes).reshape(labels.shape), weights)
        gradient = (totals * shares - labels).ravel() @ rows + penalty * (slopes - prior)
        weighted = rows * np.sqrt(totals * shares).reshape(-1, 1)
        means = np.einsum("lr,lrf->lf", shares, within) * np.sqrt(totals)
        step = np.linalg.solve(weighted.T @ weighted - means.T @ means + np.diag(penalty), gradient)
        slopes = min((slopes - size * step.astype("f4") for size in (0, 1, 0.5, 0.1)), key=loss)
        if gradient @ step / 2 < SETTLED * totals.sum():
            break
    return slopes


def fit_ridge(features: np.ndarray, targets: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Least squares on what the prior leaves unexplained."""
    rows = features.astype(np.float64)
    penalty = RATING_L2 * _variances(rows - rows.mean(axis=0))
    change = np.linalg.solve(rows.T @ rows + np.diag(penalty), (targets - rows @ prior) @ rows)
    return (prior + change).astype(np.float32)


def _variances(centred: np.ndarray) -> np.ndarray:
    variances = np.einsum("rf,rf->f", centred, centred).astype(np.float64) / len(centred)
    return np.where(variances > LEAST_SPREAD**2, variances, 1e6)
