"""Split criteria, on statistics packed into one SIMD vector: six gradients, squares and a count."""

from typing import Any, Literal, get_args

import numba
import numpy as np

from zoo.trees.simd import LANES, lane, log, splat, where_greater

GradientCriterion = Literal["mse", "sum", "balanced_sum", "stddev", "sign", "abs"]
Criterion = Literal[GradientCriterion, "entropy"]  # information gain, for one-hot targets
CRITERIA: tuple[Criterion, ...] = get_args(Criterion)
MSE, SUM, BALANCED_SUM, STDDEV, SIGN, ABS, ENTROPY = range(len(CRITERIA))

GRADIENT_LANES = 6
SQUARES_LANE = 6
COUNT_LANE = 7


def share_lanes(values: np.ndarray) -> np.ndarray:
    """At most six columns, where the seventh is added to the first, and so on."""
    shared = values[:, :GRADIENT_LANES].copy()
    for start in range(GRADIENT_LANES, values.shape[1], GRADIENT_LANES):
        group = values[:, start : start + GRADIENT_LANES]
        shared[:, : group.shape[1]] += group
    return shared


def pack_statistics(gradients: np.ndarray, criterion: Criterion) -> np.ndarray:
    """(n_rows, n_outputs) gradients to (n_rows, 8) statistics.

    Wider gradients are projected on their six principal directions, so the search for a split costs
    the same for any number of outputs. Leaves are always fitted to the full gradient.
    """
    # No criterion depends on the scale, and unit scale keeps squares inside float32.
    scaled = gradients / max(float(np.abs(gradients).max()), 1e-30)
    if criterion == "entropy":
        scaled = share_lanes(scaled)
    elif scaled.shape[1] > GRADIENT_LANES:
        scaled = scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -GRADIENT_LANES:]
    statistics = np.zeros((len(gradients), LANES), np.float32)
    statistics[:, : scaled.shape[1]] = scaled
    statistics[:, SQUARES_LANE] = np.einsum("ni,ni->n", scaled, scaled)
    statistics[:, COUNT_LANE] = 1
    return statistics


@numba.njit(inline="always")
def gradient_total(vector: Any) -> Any:
    """The sum of the gradient lanes."""
    return (
        (lane(vector, 0) + lane(vector, 1))
        + (lane(vector, 2) + lane(vector, 3))
        + (lane(vector, 4) + lane(vector, 5))
    )


@numba.njit(inline="always")
def node_score(criterion: int, sums: Any, l2: Any) -> Any:
    """A vector whose gradient lanes add up to the criterion's value for one node."""
    count = lane(sums, COUNT_LANE)
    if criterion == MSE:
        return sums * sums / splat(count + l2)
    if criterion == STDDEV:
        spread = count * lane(sums, SQUARES_LANE) - gradient_total(sums * sums)
        return splat(-np.sqrt(max(spread, np.float32(0))) / np.float32(GRADIENT_LANES))
    if criterion == ENTROPY:
        return where_greater(sums, splat(0), sums * log(sums / splat(count)), splat(0))
    if criterion in (SIGN, ABS):
        return where_greater(sums, splat(0), sums, splat(0) - sums)
    return sums * sums


@numba.njit(inline="always")
def split_score(criterion: int, left: Any, right: Any, l2: Any) -> Any:
    """The same for a node split in two."""
    score = node_score(criterion, left, l2) + node_score(criterion, right, l2)
    if criterion == BALANCED_SUM:
        return score * splat(lane(left, COUNT_LANE) * lane(right, COUNT_LANE))
    return score
