"""The best test for a node: a threshold on up to three features, or a set of categories."""

from itertools import combinations, product

import numpy as np

from zoo.distilling.leaves import Judge
from zoo.distilling.oblique import with_another_term
from zoo.kernels import kernel
from zoo.trees.binning import bin_data
from zoo.trees.columns import COLUMN, single_columns, varying_features
from zoo.trees.pairs import PairFinder
from zoo.trees.rules import Formula

_N_BINS = 48
_MOST_ROWS = 4000
_MOST_PAIRS = 320
_MOST_TERMS = 3
_TILTED_ROWS, _ROWS_FOR_A_TERM = 1500, 100
_WORTH_A_TERM = 0.1  # the share of a test's mistakes that one more term must mend
_RATIOS = (-3.0, -1.0, -0.3, 0.3, 1.0, 3.0)  # of a pair's second spread to its first
_NUDGES = (0.6, 0.8, 1.25, 1.6)
_HANDICAP = 0.01  # the share of its gain that a pair forfeits, and again if it has a weight


class Splitter:
    """Knows the judge's rows. `hints` are pairs that the teacher tests."""

    def __init__(self, judge: Judge, hints: np.ndarray, rng: np.random.Generator) -> None:
        x, features, rows = judge.x, judge.policy.features, np.arange(len(judge.x))[:_MOST_ROWS]
        self._x, rounded = x, np.ascontiguousarray(x, np.float32)
        self._categories = [
            (own, x[:, own].argmax(axis=1)) for own, _ in features.categories.values()
        ]
        numeric = np.intersect1d(varying_features(rounded), features.numeric)
        wishes = judge.wishes(judge.fit(rows), rows)
        self._numeric, self._max_terms = numeric, min(judge.max_terms, _MOST_TERMS)
        pairs = self._pairs(rounded, numeric, hints, wishes, rng)[
            : None if judge.max_terms > 1 else 0
        ]
        self._data = bin_data(
            rounded, np.concatenate([single_columns(numeric), pairs]), _N_BINS, rng
        )
        sizes = np.abs(self._data.columns["weight"])
        self._intricacy = (sizes != 0).astype(float) + ((sizes != 0) & (sizes != 1))

    def parting(self, rows: np.ndarray, wishes: np.ndarray) -> Formula | None:
        """The test that best explains the variance of `wishes` along their main direction."""
        rows, wishes = rows[:_MOST_ROWS], wishes[:_MOST_ROWS] - wishes[:_MOST_ROWS].mean(axis=0)
        along = wishes @ np.linalg.eigh(wishes.T @ wishes)[1][:, -1]
        return self._best(rows, along, by_variance=True)[0]

    def steering(self, rows: np.ndarray, gains: np.ndarray) -> tuple[Formula | None, bool]:
        """The test with the most of `gains` on one side, and whether that is the high one."""
        matters = np.flatnonzero(gains)[:_MOST_ROWS]
        rows, gains = rows[matters], gains[matters]
        test, _ = self._best(rows, gains, by_variance=False)
        if test is None:
            return None, True
        test = self._refined(test, rows, gains)
        return test, bool(2 * gains[test(self._x, rows) > 0].sum() >= gains.sum())

    def _best(
        self, rows: np.ndarray, values: np.ndarray, by_variance: bool
    ) -> tuple[Formula | None, float]:
        data, best = self._data, (None, 0.0)
        if len(rows) < 2:
            return best
        scores, edges = np.zeros(len(data.columns)), np.zeros(len(data.columns), np.int64)
        _score_columns(data.bins, data.n_edges, rows, values, by_variance, scores, edges)
        scores *= 1 - _HANDICAP * self._intricacy
        found: list[tuple[Formula | None, float]] = [best]
        if len(scores):
            first, second, weight = data.columns[column := scores.argmax()].tolist()
            test = Formula((first, second), (1.0, weight)) if weight else Formula((first,), (1.0,))
            threshold = float(data.edges[column, edges[column]])
            found.append((test._replace(constant=-threshold), scores[column]))
        for flags, codes in self._categories:
            found.append(_best_set(flags, codes[rows], values, by_variance))
        return max(found, key=lambda each: each[1])

    def _refined(self, test: Formula, rows: np.ndarray, gains: np.ndarray) -> Formula:
        """With the exact best threshold, a weight near this one, and perhaps one more term."""
        if any(test.features[0] in flags for flags, _ in self._categories):
            return test

        score, best = self._placed(test, rows, gains)
        for power in (1, 0.4) if len(test.features) == 2 else ():
            nudged = [best._replace(weights=(1.0, best.weights[1] * k**power)) for k in _NUDGES]
            tried = max(self._placed(each, rows, gains) for each in nudged)
            if tried[0] > score * (1 + 2 * _HANDICAP * (abs(best.weights[1]) == 1)):
                score, best = tried
        if score <= 0:
            return test
        missed = np.abs(gains).sum() - abs(gains.sum()) - score
        if missed > 0 and len(test.features) < self._max_terms and len(rows) >= _ROWS_FOR_A_TERM:
            longer = with_another_term(best, self._x[rows[:_TILTED_ROWS]], gains, self._numeric)
            tried = self._placed(longer, rows, gains)
            if tried[0] - score > _WORTH_A_TERM * missed + 4 * np.abs(gains).mean():
                return tried[1]
        return best

    def _placed(self, test: Formula, rows: np.ndarray, gains: np.ndarray) -> tuple[float, Formula]:
        values = test._replace(constant=0.0)(self._x, rows)
        order = np.argsort(values)
        score, threshold = _best_threshold(values[order], gains[order])
        return score, test._replace(constant=-threshold)

    def _pairs(
        self,
        x: np.ndarray,
        numeric: np.ndarray,
        hints: np.ndarray,
        wishes: np.ndarray,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Every pair if there are few. Else the hints, and those that the forests' way finds."""
        spread = x[:_MOST_ROWS].std(axis=0, dtype=float)
        numeric = numeric[spread[numeric] > 0]
        if len(numeric) * (len(numeric) - 1) // 2 * len(_RATIOS) > 2 * _MOST_PAIRS:
            finder, wishes = PairFinder(x.shape[1]), np.ascontiguousarray(wishes, np.float32)
            for rows in np.array_split(np.arange(min(len(x), _MOST_ROWS)), min(4, len(x))):
                found = finder.propose(x[rows], wishes[rows], _MOST_PAIRS // 4, rng)
            return np.concatenate([hints[: _MOST_PAIRS - len(found)], found])
        pairs = [
            (first, second, ratio * rng.uniform(0.7, 1.4) * spread[first] / spread[second])
            for (first, second), ratio in product(combinations(numeric, 2), _RATIOS)
        ]
        pairs += [(first, second, -1) for first, second in combinations(numeric, 2)]
        return np.concatenate([hints[: _MOST_PAIRS // 4], np.array(pairs, COLUMN)])


def _best_set(
    flags: np.ndarray, codes: np.ndarray, values: np.ndarray, by_variance: bool
) -> tuple[Formula | None, float]:
    """The best set is a run of the categories in the order of their means (Fisher 1958)."""
    counts, sums = (np.bincount(codes, each, len(flags)) for each in (None, values))
    present = np.flatnonzero(counts)
    order = present[np.argsort(sums[present] / counts[present], kind="stable")]
    if len(order) < 2:
        return None, 0.0
    below, n_below = sums[order].cumsum()[:-1], counts[order].cumsum()[:-1]
    if by_variance:
        scores = below**2 / n_below + (values.sum() - below) ** 2 / (len(codes) - n_below)
        luck = len(order) * values.var()
    else:
        scores = np.abs(values.sum() - 2 * below) - abs(values.sum())
        luck = np.sqrt(len(order) * (values**2).sum()) / 2
    inside = np.sort(flags[order[scores.argmax() + 1 :]]).tolist()
    # Among many categories, some set fits any noise.
    score = scores.max() - luck * (1 - 2 / len(order))
    return Formula(tuple(inside), (1.0,) * len(inside), -0.5), float(score)


@kernel
def _score_columns(
    bins: np.ndarray,
    n_edges: np.ndarray,
    rows: np.ndarray,
    values: np.ndarray,
    by_variance: bool,
    scores: np.ndarray,
    edges: np.ndarray,
) -> None:
    """For each column, its best edge and what that gains over no split."""
    total = values.sum()
    for column in range(len(bins)):
        sums, counts, of_row = np.zeros(256), np.zeros(256, np.int32), bins[column]
        for index in range(len(rows)):
            found = of_row[np.uint64(rows[index])]
            sums[found] += values[index]
            if by_variance:
                counts[found] += 1
        below, n_below = 0.0, 0
        for edge in range(n_edges[column]):
            below, n_below = below + sums[edge], n_below + counts[edge]
            score = abs(total - 2 * below) - abs(total)
            if by_variance:
                score = below**2 / (n_below + 5) + (total - below) ** 2 / (len(rows) - n_below + 5)
            if score > scores[column]:
                scores[column], edges[column] = score, edge


@kernel
def _best_threshold(ordered: np.ndarray, gains: np.ndarray) -> tuple[float, float]:
    total, below, best, threshold = gains.sum(), 0.0, 0.0, 0.0
    for index in range(len(ordered) - 1):
        below += gains[index]
        score = abs(total - 2 * below) - abs(total)
        if score > best and ordered[index + 1] > ordered[index]:
            best, threshold = score, (ordered[index] + ordered[index + 1]) / 2
    return best, threshold
