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


def pack_statistics(gradients: np.ndarray, criterion: Criterion) -> list[np.ndarray]:
    """(n_rows, n_outputs) gradients to packs of (n_rows, 8) statistics, whose gains add up.

    Wider gradients are projected on their six principal directions, so the search for a split costs
    the same for any number of outputs. Leaves are always fitted to the full gradient. Counts of
    classes cannot be projected, so they take a pack for every six.
    """
    # No criterion depends on the scale, and unit scale keeps squares inside float32.
    scaled = gradients / max(float(np.abs(gradients).max()), 1e-30)
    if scaled.shape[1] <= GRADIENT_LANES:
        return [in_lanes(scaled)]
    if criterion == "entropy":
        present = scaled[:, scaled.any(axis=0)]
        starts = range(0, max(1, present.shape[1]), GRADIENT_LANES)
        return [in_lanes(present[:, start : start + GRADIENT_LANES]) for start in starts]
    return [in_lanes(scaled @ np.linalg.eigh(scaled.T @ scaled)[1][:, -GRADIENT_LANES:])]


def in_lanes(values: np.ndarray) -> np.ndarray:
    """Up to six columns, then their squared length and a count."""
    statistics = np.zeros((len(values), LANES), np.float32)
    statistics[:, : values.shape[1]] = values
    statistics[:, SQUARES_LANE] = np.einsum("ni,ni->n", values, values)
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
