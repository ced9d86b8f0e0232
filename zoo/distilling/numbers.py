"""A tree's numbers: rounding them to short ones, and moving them by steps that suit their units."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import Branch, Formula, Leaf, Node, formulas_of, with_formulas

_PRECISION = 0.04  # of a test's spread, or of half an action's range
_RANK_STEP = 6.0


class _Role(NamedTuple):
    """What a formula is for, on the rows that reach it."""

    kind: str  # set, test, whole test, option or number
    unit: float  # a telling change of its value
    centres: np.ndarray  # by term
    spreads: np.ndarray


class Dials:
    """The numbers of one tree as a vector of changes, in which a step of 1 is a large one."""

    def __init__(self, policy: TreePolicy, tree: Node, x: np.ndarray) -> None:
        self._policy, self._tree = policy, tree
        self._formulas, self._roles = formulas_of(tree), list(self._roles_below(tree, x, x))
        self._sizes = [self._size(*each) for each in zip(self._formulas, self._roles, strict=True)]

    def __len__(self) -> int:
        return sum(self._sizes)

    def turned(self, changes: np.ndarray | None = None) -> Node:
        """The tree with these changes, and every number rounded."""
        parts = np.split(
            np.zeros(len(self)) if changes is None else changes, np.cumsum(self._sizes)
        )
        formulas = map(_turned, self._formulas, self._roles, parts[:-1], strict=True)
        return _merged(with_formulas(self._tree, formulas))

    def _size(self, formula: Formula, role: _Role) -> int:
        if role.kind == "set" or (role.kind == "option" and not self._policy.ranks_actions):
            return 0
        return 1 + len(formula.features) - role.kind.endswith("test")  # a test's first weight is 1

    def _roles_below(self, node: Node, x: np.ndarray, above: np.ndarray) -> Iterator[_Role]:
        x = x if len(x) > 8 else above

        def role(kind: str, unit: float, formula: Formula, near: np.ndarray = x) -> _Role:
            columns = list(formula.features)
            spreads = x[:, columns].std(axis=0)
            return _Role(
                kind, unit, near[:, columns].mean(axis=0), np.where(spreads > 0, spreads, np.inf)
            )

        if isinstance(node, Leaf):
            for output, formula in enumerate(node.outputs):
                is_option = output < self._policy.head.n_logits
                unit = _RANK_STEP if is_option else self._policy.scales[output]
                yield role("option" if is_option else "number", unit, formula)
            return
        values, terms = node.test(x), x[:, list(node.test.features)]
        spread = float(np.subtract(*np.quantile(values, [0.8, 0.2])) / 1.7 or values.std() or 1)
        near = x[np.argsort(np.abs(values))[: max(1, len(x) // 5)]]
        kind = "whole test" if (terms == terms.round()).all() else "test"
        yield role(
            kind if node.test.features[0] in self._policy.features.numeric else "set",
            spread,
            node.test,
            near,
        )
        yield from self._roles_below(node.low, x[values <= 0], x)
        yield from self._roles_below(node.high, x[values > 0], x)


def _turned(formula: Formula, role: _Role, changes: np.ndarray) -> Formula:
    """A weight turns about the term's centre, so that it leaves the value there as it was."""
    if not len(changes):
        return formula
    if role.kind == "option":
        return Formula(constant=formula.constant + role.unit * float(changes[0]))
    is_test, old = role.kind.endswith("test"), np.array(formula.weights)
    weights = old + role.unit * np.append([0] * is_test, changes[1:]) / role.spreads
    if role.kind == "whole test" and (abs(old) == 1).all():  # they share a unit
        weights = old
    steps = _PRECISION * role.unit / role.spreads
    weights = np.array(
        [
            1.0
            if is_test and not term
            else _rounded(weight, min(step, abs(weight)) if is_test else step)
            for term, (weight, step) in enumerate(zip(weights, steps, strict=True))
        ]
    )
    constant = formula.constant + role.unit * changes[0] - (weights - old) @ role.centres
    if role.kind == "whole test" and (weights == weights.round()).all():
        constant = float(math.ceil(constant))
    else:
        constant = _rounded(constant, _PRECISION * role.unit)
    kept = np.flatnonzero(weights)
    return Formula(
        tuple(formula.features[k] for k in kept), tuple(weights[kept].tolist()), constant
    )


def _rounded(value: float, step: float) -> float:
    """To the decimal place at or below `step`."""
    return round(float(value), -math.floor(math.log10(step or abs(value) or 1))) + 0.0


def _merged(node: Node) -> Node:
    """Without branches whose two sides agree."""
    if isinstance(node, Leaf):
        return node
    low, high = _merged(node.low), _merged(node.high)
    return low if low == high else Branch(node.test, low, high)
