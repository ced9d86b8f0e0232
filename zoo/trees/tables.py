"""The part of a forest that looks a category up, at a cost that does not grow with their number."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from zoo.errors import ZooError


class Code(NamedTuple):
    """A feature that holds a category: one of `size` whole numbers from `start`."""

    feature: int
    start: int
    size: int


class Tables:
    """A row of outputs for each category of each code. They add up."""

    def __init__(self, codes: Sequence[Code], n_outputs: int) -> None:
        self.features, self.starts, self.sizes = np.array(codes, np.int64).reshape(-1, 3).T
        self.offsets = self.sizes.cumsum() - self.sizes - self.starts  # from a value to its row
        self.values = np.zeros((self.sizes.sum(), n_outputs), np.float32)

    def __len__(self) -> int:
        return len(self.features)

    def rows(self, x: np.ndarray) -> np.ndarray:
        """The row of `values` that each code chooses: (n_codes, n_rows)."""
        codes = x[:, self.features].astype(np.int64)
        return np.asarray(codes.clip(self.starts, self.starts + self.sizes - 1) + self.offsets).T

    def add_to(self, outputs: np.ndarray, x: np.ndarray) -> None:
        for rows in self.rows(x) if len(self) else ():
            outputs += self.values[rows]

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"tables": self.values.copy()} if len(self) else {}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        values = state.get("tables", self.values[:0])
        if values.shape != self.values.shape or not np.isfinite(values).all():
            raise ZooError("the tables do not fit the categories, or hold a NaN")
        self.values = np.array(values, np.float32)


class TableFitter:
    """Boosts tables on the rows of `x`, as if each category were a leaf."""

    def __init__(self, tables: Tables, x: np.ndarray) -> None:
        self._tables = tables
        self._groups = [np.unique(rows, return_inverse=True) for rows in tables.rows(x)]

    def boost(self, gradients: np.ndarray, hessians: np.ndarray | None, l2: float) -> np.ndarray:
        """Add G / (H + l2), shared among the codes. Returns what that adds to each row."""
        added = np.zeros_like(gradients)
        for seen, groups in self._groups:
            sums = _sum_by_group(gradients, groups)
            curvatures = _sum_by_group(
                np.ones((len(groups), 1)) if hessians is None else hessians, groups
            )
            change = (sums / (curvatures + l2 + 1e-12) / len(self._groups)).astype(np.float32)
            self._tables.values[seen] += change
            added += change[groups]
        return added


def _sum_by_group(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.column_stack([np.bincount(groups, column) for column in values.T])
