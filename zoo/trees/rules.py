"""One ordinary binary tree, small enough to read. It computes in float64, as it is printed."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from zoo.errors import ZooError
from zoo.kernels import kernel

MAX_LEAVES = 256


class Formula(NamedTuple):
    """`weights @ x[features] + constant`, added up in that order."""

    features: tuple[int, ...] = ()
    weights: tuple[float, ...] = ()
    constant: float = 0.0

    def __call__(self, x: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        total = np.zeros(len(x if rows is None else rows))
        for feature, weight in zip(self.features, self.weights, strict=True):
            total += weight * (x[:, feature] if rows is None else x[rows, feature])
        return total + self.constant


@dataclass(frozen=True)
class Leaf:
    outputs: tuple[Formula, ...]


@dataclass(frozen=True)
class Branch:
    """Rows go `high` if the test is above 0: its terms add up to more than `-test.constant`."""

    test: Formula
    low: Node
    high: Node


type Node = Leaf | Branch


def nodes_of(root: Node) -> Iterator[Node]:
    """Parents first, and the low side before the high. A node's number is its place here."""
    yield root
    if isinstance(root, Branch):
        yield from nodes_of(root.low)
        yield from nodes_of(root.high)


def count_leaves(root: Node) -> int:
    return sum(isinstance(node, Leaf) for node in nodes_of(root))


def formulas_of(root: Node) -> list[Formula]:
    return [
        formula
        for node in nodes_of(root)
        for formula in ((node.test,) if isinstance(node, Branch) else node.outputs)
    ]


def with_formulas(root: Node, formulas: Iterator[Formula]) -> Node:
    """The same shape, with formulas in the order of `formulas_of`."""
    if isinstance(root, Leaf):
        return Leaf(tuple(next(formulas) for _ in root.outputs))
    test = next(formulas)
    return Branch(test, with_formulas(root.low, formulas), with_formulas(root.high, formulas))


class FlatTrees(NamedTuple):
    """Trees as arrays. A branch's low child is the node after it."""

    roots: np.ndarray
    high: np.ndarray  # by node: its high child, or 0 at a leaf
    first_formula: np.ndarray  # by node
    first_term: np.ndarray  # by formula, and one more
    constants: np.ndarray
    features: np.ndarray  # by term
    weights: np.ndarray

    @classmethod
    def of(cls, trees: Sequence[Node]) -> Self:
        high, sizes, roots = list[int](), list[int](), []

        def add(node: Node) -> None:
            index = len(high)
            high.append(0)
            sizes.append(1 if isinstance(node, Branch) else len(node.outputs))
            if isinstance(node, Branch):
                add(node.low)
                high[index] = len(high)
                add(node.high)

        for tree in trees:
            roots.append(len(high))
            add(tree)
        formulas = [formula for tree in trees for formula in formulas_of(tree)]
        return cls(
            np.array(roots),
            np.array(high),
            np.cumsum([0, *sizes[:-1]]),
            np.cumsum([0, *(len(each.features) for each in formulas)]),
            np.array([each.constant for each in formulas], float),
            np.array([feature for each in formulas for feature in each.features], np.int64),
            np.array([weight for each in formulas for weight in each.weights], float),
        )

    def predict(
        self,
        x: np.ndarray,
        n_outputs: int,
        tree_of_row: np.ndarray | None = None,
        rows: np.ndarray | None = None,
    ) -> tuple[np.ndarray, np.ndarray]:
        """Each row's outputs, and the number of the leaf that gave them."""
        rows = np.arange(len(x)) if rows is None else rows
        nodes = self.roots[np.zeros(len(rows), int) if tree_of_row is None else tree_of_row]
        outputs = np.empty((len(rows), n_outputs))
        _walk(np.ascontiguousarray(x, float), rows, nodes, outputs, *self[1:])
        return outputs, nodes


def state_of(root: Node) -> dict[str, np.ndarray]:
    flat = FlatTrees.of([root])
    return {name: getattr(flat, name) for name in flat._fields[3:]} | {"is_branch": flat.high > 0}


def tree_from(state: Mapping[str, np.ndarray], n_features: int, n_outputs: int) -> Node:
    """Undo `state_of`. The kernel checks no bounds, so everything is checked here."""
    features, weights, constants = state["features"], state["weights"], state["constants"]
    if len(state["is_branch"]) >= 2 * MAX_LEAVES:
        raise ZooError(f"the tree has more than {MAX_LEAVES} leaves")
    if ((features < 0) | (features >= n_features)).any() or features.shape != weights.shape:
        raise ZooError(f"the tree tests a feature outside 0..{n_features - 1}")
    if not (np.isfinite(weights).all() and np.isfinite(constants).all()):
        raise ZooError("the tree holds a NaN or an infinity")
    ends, shape = state["first_term"].tolist(), iter(state["is_branch"].tolist())
    if ends != sorted(ends) or ends[0] < 0:
        raise ZooError("the tree's formulas overlap")
    formulas = (
        Formula(tuple(map(int, features[a:b])), tuple(map(float, weights[a:b])), float(constant))
        for a, b, constant in zip(ends[:-1], ends[1:], constants, strict=True)
    )

    def read() -> Node:
        if next(shape):
            return Branch(next(formulas), read(), read())
        return Leaf(tuple([next(formulas) for _ in range(n_outputs)]))

    return read()


@kernel
def _walk(
    x: np.ndarray,
    rows: np.ndarray,
    nodes: np.ndarray,
    outputs: np.ndarray,
    high: np.ndarray,
    first_formula: np.ndarray,
    first_term: np.ndarray,
    constants: np.ndarray,
    features: np.ndarray,
    weights: np.ndarray,
) -> None:
    def value(row: int, formula: int) -> float:
        total = 0.0
        for term in range(first_term[formula], first_term[formula + 1]):
            total += weights[term] * x[row, features[term]]
        return float(total + constants[formula])

    for index, row in enumerate(rows):
        node = nodes[index]
        while high[node]:
            node = high[node] if value(row, first_formula[node]) > 0 else node + 1
        nodes[index] = node
        for output in range(outputs.shape[1]):
            outputs[index, output] = value(row, first_formula[node] + output)
