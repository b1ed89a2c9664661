"""The improved user similarity of Wang and Li.

Plain Pearson calls two users with two items in common identical. The improved form also counts,
with weight w, the items that only one of them has rated. With d the deviations from a user's mean:

    sim(u, v) = Σ_both dᵤ·dᵥ / (√(Σ_both dᵤ² + w·Σ_only_u dᵤ²) · √(Σ_both dᵥ² + w·Σ_only_v dᵥ²))

The improved cosine is the same with ratings for d. w = 0 gives the plain forms.
"""

import numpy as np

from stream_rec.kernels.jit import inner

Shared = tuple[float, float, float]  # over the items that both rated: Σ dᵤ·dᵥ, Σ dᵤ², Σ dᵥ²
NOTHING_SHARED = (0.0, 0.0, 0.0)


@inner
def add_shared(shared: Shared, own: float, theirs: float) -> Shared:
    """Add an item that both users met. NaN, for a view, adds nothing."""
    if np.isnan(own * theirs):
        return shared
    return shared[0] + own * theirs, shared[1] + own * own, shared[2] + theirs * theirs


@inner
def improved_similarity(shared: Shared, own_total: float, their_total: float, w: float) -> float:
    """The totals are Σ d² over all of a user's ratings."""
    products, own, theirs = shared
    norms = (own + w * max(own_total - own, 0.0)) * (theirs + w * max(their_total - theirs, 0.0))
    return products / np.sqrt(norms) if norms > 1e-9 else 0.0
