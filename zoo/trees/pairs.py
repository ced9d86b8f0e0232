"""Discovery of the feature pairs worth testing, such as one object's position minus another's."""

import math
from collections.abc import Mapping

import numpy as np

from zoo.errors import ZooError
from zoo.kernels import kernel, run_sliced
from zoo.trees.binning import assign_bins, quantile_edges
from zoo.trees.columns import COLUMN, column_keys
from zoo.trees.criteria import COUNT_LANE, GRADIENT_LANES, in_lanes
from zoo.trees.simd import LANES, load, store

_POOL_SIZE = 1024
_N_BINS = 16
_MEMORY = 0.9  # what remains of the evidence after each batch
_REPLACED_SHARE = 1 / 16
_MIN_DISTINCT_VALUES = 4  # flags gain nothing from being added up
_MIN_DISTINCT_IF_CROWDED = 8  # where the pool cannot hold every pair, nor do small counters
_SAMPLED_ROWS = 512


class PairFinder:
    """A pool of candidate pairs, each with a running histogram of the gradient over its values.

    One batch of gradients is mostly noise; in the running histograms the noise cancels and a real
    dependence adds up. The least promising candidates keep making room for new ones.
    """

    def __init__(self, n_features: int) -> None:
        self.n_features = n_features
        self.pairs = np.zeros(0, COLUMN)
        self.edges = np.zeros((0, _N_BINS - 1), np.float32)
        self.histograms = np.zeros((0, _N_BINS, LANES), np.float32)
        self.uses = np.zeros(0)

    def propose(
        self, x: np.ndarray, gradients: np.ndarray, n_pairs: int, rng: np.random.Generator
    ) -> np.ndarray:
        """Take in a batch; return the most used pairs and those with the best single split."""
        if n_pairs == 0:
            return self.pairs[:0]
        self._refresh_pool(x, rng)
        self.histograms *= np.float32(_MEMORY)
        self.uses *= _MEMORY
        bins = assign_bins(x, self.pairs, self.edges)
        statistics = _comparable_statistics(gradients)
        run_sliced(_add_to_histograms, len(self.pairs), len(x), bins, statistics, self.histograms)

        most_used = np.argsort(-self.uses, kind="stable")[: n_pairs // 2]
        gains = self.gains()
        gains[most_used[self.uses[most_used] > 0]] = np.inf
        return self.pairs[np.argsort(-gains, kind="stable")[:n_pairs]]

    def credit(self, used: np.ndarray) -> None:
        """Note the columns that trees went on to test."""
        pairs, counts = np.unique(column_keys(used.ravel()), return_counts=True)
        _, in_pool, in_used = np.intersect1d(column_keys(self.pairs), pairs, return_indices=True)
        self.uses[in_pool] += counts[in_used]

    def gains(self) -> np.ndarray:
        """Each candidate's best reduction in squared error from one threshold."""
        gains = np.zeros(len(self.pairs))
        _best_gains(self.histograms, gains)
        return gains

    def state_dict(self) -> dict[str, np.ndarray]:
        names = ("pairs", "edges", "histograms", "uses")
        return {name: getattr(self, name).copy() for name in names}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        size = len(state["pairs"])
        for name, empty in self.state_dict().items():
            if state[name].dtype != empty.dtype or state[name].shape != (size, *empty.shape[1:]):
                raise ZooError(f"the pair finder's '{name}' has the wrong shape or type")
            setattr(self, name, np.array(state[name], order="C"))
        for features in (self.pairs["first"], self.pairs["second"]):
            if ((features < 0) | (features >= self.n_features)).any():
                raise ZooError(f"a pair names a feature outside 0..{self.n_features - 1}")

    def _refresh_pool(self, x: np.ndarray, rng: np.random.Generator) -> None:
        n_replaced = int(_POOL_SIZE * _REPLACED_SHARE)
        merit = np.where(self.uses > 0.5, np.inf, self.gains())
        kept = np.sort(np.argsort(-merit, kind="stable")[: _POOL_SIZE - n_replaced])
        new = _random_pairs(x, _POOL_SIZE, rng)
        new = new[~np.isin(column_keys(new), column_keys(self.pairs[kept]))][
            : _POOL_SIZE - len(kept)
        ]
        edges, _ = quantile_edges(x, new, _N_BINS, rng)
        self.pairs = np.concatenate([self.pairs[kept], new])
        self.edges = np.concatenate([self.edges[kept], edges])
        blank = np.zeros((len(new), _N_BINS, LANES), np.float32)
        self.histograms = np.concatenate([self.histograms[kept], blank])
        self.uses = np.concatenate([self.uses[kept], np.zeros(len(new))])


def _random_pairs(x: np.ndarray, n_draws: int, rng: np.random.Generator) -> np.ndarray:
    """Distinct random pairs of the features that take many values, in random order.

    Whole numbers usually share a unit (pixels, cells), so two of them are subtracted as they are.
    Other pairs are brought to a like spread. Weights are powers of two: the product is then exact,
    and a test gives the same answer on hardware that fuses the multiply and the add.
    """
    sample = np.sort(x[rng.integers(len(x), size=_SAMPLED_ROWS)].T.astype(float), axis=1)
    n_distinct = 1 + (sample[:, 1:] > sample[:, :-1]).sum(axis=1)
    is_crowded = math.comb(x.shape[1], 2) > _POOL_SIZE
    fewest = _MIN_DISTINCT_IF_CROWDED if is_crowded else _MIN_DISTINCT_VALUES
    eligible = np.flatnonzero(n_distinct >= fewest)
    if len(eligible) < 2:
        return np.zeros(0, COLUMN)
    first, second = np.sort(rng.choice(eligible, size=(2, n_draws)), axis=0)
    spread, is_whole = sample.std(axis=1), (sample == np.round(sample)).all(axis=1)
    exponent = np.round(np.log2(spread[first] / spread[second])) + rng.integers(-1, 2, n_draws)
    weight = rng.choice([-1, 1], n_draws) * 2.0 ** np.clip(exponent, -100, 100)
    pairs = np.zeros(n_draws, COLUMN)
    pairs["first"], pairs["second"] = first, second
    pairs["weight"] = np.where(is_whole[first] & is_whole[second], -1, weight)
    pairs = pairs[first != second]
    return pairs[np.sort(np.unique(column_keys(pairs), return_index=True)[1])]


def _comparable_statistics(gradients: np.ndarray) -> np.ndarray:
    """Unit-size gradients in lanes that mean the same in every batch.

    Wide ones go through a fixed random projection, under which no two outputs look alike.
    """
    scaled = gradients / max(float(gradients.std(dtype=float)), 1e-30)
    if (width := scaled.shape[1]) > GRADIENT_LANES:
        directions = np.random.default_rng(0).standard_normal((width, GRADIENT_LANES), np.float32)
        scaled = scaled @ (directions / np.linalg.norm(directions, axis=1, keepdims=True))
    return in_lanes(scaled)


@kernel
def _add_to_histograms(
    start: int, stop: int, bins: np.ndarray, statistics: np.ndarray, histograms: np.ndarray
) -> None:
    # Neighbouring rows often share a bin; taking turns among pairs avoids waiting on one cell.
    for first in range(start, stop, 6):
        for row in range(len(statistics)):
            statistic = load(statistics, row * LANES)
            for pair in range(first, min(first + 6, stop)):
                cell = (pair * _N_BINS + bins[np.uint64(pair), row]) * LANES
                store(histograms, cell, load(histograms, cell) + statistic)


@kernel
def _best_gains(histograms: np.ndarray, gains: np.ndarray) -> None:
    left, total = np.empty(LANES), np.empty(LANES)
    for pair in range(len(histograms)):
        for index in range(LANES):
            left[index] = total[index] = 0
            for bin_ in range(_N_BINS):
                total[index] += histograms[pair, bin_, index]
        for bin_ in range(_N_BINS - 1):
            for index in range(LANES):
                left[index] += histograms[pair, bin_, index]
            n_left, n_total = left[COUNT_LANE], total[COUNT_LANE]
            if min(n_left, n_total - n_left) >= 1:
                squares = 0.0
                for index in range(GRADIENT_LANES):
                    squares += (left[index] - total[index] * n_left / n_total) ** 2
                gains[pair] = max(gains[pair], squares * n_total / (n_left * (n_total - n_left)))
