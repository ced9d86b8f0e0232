"""The best leaf for some states, and how far any tree falls short of the teacher."""

from itertools import pairwise

import numpy as np

from zoo.distilling.lessons import Lessons
from zoo.kernels import kernel
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import FlatTrees, Formula, Leaf, Node

_MOST_ROWS = 3000
_MOST_INPUTS = 48  # that a formula's terms are picked from
_MOST_REORDERED = 24
_RIDGE = 1e-3
_LEAST_GAIN = 1e-3  # of a term, as a share of the action's variance


class Judge:
    """An option costs `1 - exp(-gap / patience)`, so a choice that hardly matters hardly counts.
    A number costs its squared error.

    :param balance: At 1, the states of a rare action count as much in all as those of a common one.
    """

    def __init__(
        self,
        policy: TreePolicy,
        lessons: Lessons,
        patience: float,
        max_terms: int | None,
        balance: float = 0.0,
    ) -> None:
        self.policy, self.x, self._head = policy, lessons.x, policy.head
        self._costs, self._legal = -np.expm1(-lessons.gaps / patience), lessons.legal
        self._numbers, self.max_terms = lessons.numbers, max_terms or _MOST_INPUTS
        is_best = lessons.gaps == 0
        for first, stop in pairwise(self._head.bounds) if balance else ():
            own = is_best[:, first:stop]
            weights = (own @ (own.mean(axis=0) + 0.01)) ** -balance
            self._costs[:, first:stop] *= weights[:, None] / weights.mean()
        if self._head.n_means:
            self._choose_inputs()

    def fit(self, rows: np.ndarray) -> Leaf:
        rows, outputs = rows[:_MOST_ROWS], list[Formula]()
        for first, stop in pairwise(self._head.bounds):
            costs, legal = self._costs[rows, first:stop], self._legal[rows, first:stop]
            if self.policy.ranks_actions:
                scores = -np.argsort(_best_order(costs, legal))
            else:
                scores = np.arange(stop - first) == costs.sum(axis=0).argmin()
            outputs += [Formula(constant=float(score)) for score in scores]
        return Leaf((*outputs, *(self._formulas(rows) if self._head.n_means else ())))

    def losses(self, tree: Node, rows: np.ndarray) -> np.ndarray:
        head, losses = self._head, np.zeros(len(rows))
        outputs = FlatTrees.of([tree]).predict(self.x, head.n_outputs, rows=rows)[0]
        _add_costs(losses, outputs, self._costs, self._legal, rows, head.bounds)
        if head.n_means:
            losses += (self._errors(outputs, rows) ** 2).sum(axis=1)
        return losses

    def wishes(self, leaf: Leaf, rows: np.ndarray) -> np.ndarray:
        """How each row would have the leaf differ. A good split parts rows whose wishes differ."""
        costs, legal = self._costs[rows], self._legal[rows]
        usual = (costs * legal).sum(axis=0) / np.maximum(legal.sum(axis=0), 1)
        if not self._head.n_means:
            return np.asarray(legal * (costs - usual))
        outputs = FlatTrees.of([leaf]).predict(self.x, self._head.n_outputs, rows=rows)[0]
        return np.hstack([legal * (costs - usual), self._errors(outputs, rows)])

    def _errors(self, outputs: np.ndarray, rows: np.ndarray) -> np.ndarray:
        means = self._head.means(self.policy.for_the_head(outputs))
        return np.asarray(self._numbers[rows] - means.clip(-1, 1))

    def _choose_inputs(self) -> None:
        inputs = self.policy.features.numeric
        x = self.x[:, inputs]
        spread = x.std(axis=0)
        standard = (x - x.mean(axis=0)) / np.where(spread > 0, spread, np.inf)
        relevance = np.abs(standard.T @ (self._numbers - self._numbers.mean(axis=0))).max(axis=1)
        kept = np.sort(
            np.argsort(-relevance, kind="stable")[: min(_MOST_INPUTS, (spread > 0).sum())]
        )
        self._inputs, self._spread, self._standard = inputs[kept], spread[kept], standard[:, kept]

    def _formulas(self, rows: np.ndarray) -> list[Formula]:
        """Ridge regressions, whose terms are picked one at a time."""
        z, targets = self._standard[rows], self._numbers[rows]
        centred = z - z.mean(axis=0)
        gram = centred.T @ centred / len(rows) + (_RIDGE + 1 / len(rows)) * np.eye(z.shape[1])
        goals = targets
        for _ in range(3):
            moments = (goals - goals.mean(axis=0)).T @ centred / len(rows)
            least = _LEAST_GAIN * goals.var(axis=0) + 1e-9
            slopes = _pick_terms(gram, np.ascontiguousarray(moments), least, self.max_terms)
            # Past a bound the action is clipped, so overshooting a target that lies on it is free.
            fitted = centred @ slopes.T + goals.mean(axis=0)
            is_free = (np.abs(targets) > 0.999) & (fitted * targets > 1)
            mean, goals = goals.mean(axis=0), np.where(is_free, fitted, targets)
            if not is_free.any():
                break
        n_logits, centre = self._head.n_logits, self.x[rows][:, self._inputs].mean(axis=0)
        scales, offsets = self.policy.scales[n_logits:], self.policy.offsets[n_logits:]
        weights = slopes / self._spread * scales[:, None]
        constants = offsets + scales * mean - weights @ centre
        return [
            Formula(tuple(self._inputs[row != 0].tolist()), tuple(row[row != 0].tolist()), constant)
            for row, constant in zip(weights, constants.tolist(), strict=True)
        ]


@kernel
def _add_costs(
    losses: np.ndarray,
    outputs: np.ndarray,
    costs: np.ndarray,
    legal: np.ndarray,
    rows: np.ndarray,
    bounds: np.ndarray,
) -> None:
    """Of each choice's highest legal option."""
    for index, row in enumerate(rows):
        for choice in range(len(bounds) - 1):
            best, highest = bounds[choice], -np.inf
            for option in range(bounds[choice], bounds[choice + 1]):
                if legal[row, option] and outputs[index, option] > highest:
                    best, highest = option, outputs[index, option]
            losses[index] += costs[row, best]


@kernel
def _pick_terms(
    gram: np.ndarray, moments: np.ndarray, least_gains: np.ndarray, max_terms: int
) -> np.ndarray:
    """Forward selection by Gauss-Jordan sweeps: (n_outputs, n_inputs) slopes, most of them 0."""
    n_outputs, n_inputs = moments.shape
    slopes = np.zeros((n_outputs, n_inputs))
    for output in range(n_outputs):
        table, right = gram.copy(), moments[output].copy()
        is_picked = np.zeros(n_inputs, np.bool_)
        for _ in range(min(max_terms, n_inputs)):
            best, best_gain = -1, least_gains[output]
            for term in range(n_inputs):
                if not is_picked[term] and right[term] ** 2 / table[term, term] > best_gain:
                    best, best_gain = term, right[term] ** 2 / table[term, term]
            if best < 0:
                break
            is_picked[best] = True
            for term in range(n_inputs):
                if term != best:
                    factor = table[term, best] / table[best, best]
                    right[term] -= factor * right[best]
                    for other in range(n_inputs):
                        table[term, other] -= factor * table[best, other]
        for term in range(n_inputs):
            slopes[output, term] = right[term] / table[term, term] if is_picked[term] else 0
    return slopes


def _best_order(costs: np.ndarray, legal: np.ndarray) -> np.ndarray:
    """The order in which playing the first legal option costs least, by moving one at a time."""
    order = np.argsort(((costs * legal).sum(axis=0) + 1) / (legal.sum(axis=0) + 1), kind="stable")
    _reorder(order, costs, legal)
    return order


@kernel
def _reorder(order: np.ndarray, costs: np.ndarray, legal: np.ndarray) -> None:
    for _ in range(2):
        for option in order[:_MOST_REORDERED].copy():
            others = order[order != option]
            place = _best_place(costs, legal, others, option)
            order[:place], order[place], order[place + 1 :] = others[:place], option, others[place:]


@kernel
def _best_place(costs: np.ndarray, legal: np.ndarray, others: np.ndarray, option: int) -> int:
    """At place p, the option is played where the others' first legal one is at p or later."""
    changes = np.zeros(len(others) + 1)
    for row in range(len(costs)):
        if legal[row, option]:
            for place in range(len(others)):
                if legal[row, others[place]]:
                    changes[place] += costs[row, option] - costs[row, others[place]]
                    break
    best, total, lowest = len(others), 0.0, 0.0
    for place in range(len(others) - 1, -1, -1):
        total += changes[place]
        if total < lowest:
            best, lowest = place, total
    return best
