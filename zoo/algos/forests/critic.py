"""A value function that is a boosted forest."""

from collections.abc import Mapping, Sequence

import numpy as np

from zoo.errors import ZooError
from zoo.learning.batch import Batch
from zoo.trees.binning import BinnedData
from zoo.trees.budget import TreeBudget
from zoo.trees.forest import Forest
from zoo.trees.growing import TreeOptions, grow_tree
from zoo.trees.linear import LinearFitter
from zoo.trees.tables import Code, TableFitter

_LINEAR_STEP, _TABLE_L2 = 0.5, 1.0


class ForestCritic:
    """Keeps its values on the replayed steps up to date, so that only new steps are predicted."""

    def __init__(self, n_features: int, codes: Sequence[Code], depth: int, max_trees: int) -> None:
        self.forest = Forest(n_features, 1, depth, codes)
        self._budget = TreeBudget(self.forest, max_trees)
        self._values = np.zeros((0, 1), np.float32)

    def predict(self, x: np.ndarray) -> np.ndarray:
        return self.forest.predict(x)[:, 0]

    def clear(self) -> None:
        self.forest.clear()

    def evaluate(self, batch: Batch, n_new_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The value of each step's state and of its true successor, given the last batch's rows."""
        new_values = self.forest.predict(batch.rows("features")[-n_new_rows:])
        self._values = np.concatenate([self._values, new_values])[-batch.n_rows :]
        successors = np.concatenate([batch.last["features"], batch.timed_out["features"]])
        every_value = np.concatenate([self._values, self.forest.predict(successors)], dtype=float)
        return batch.with_successors(every_value[:, 0])

    def fit(
        self,
        x: np.ndarray,
        errors: np.ndarray,
        data: BinnedData,
        linear: LinearFitter | None,
        *,
        options: TreeOptions,
        n_trees: int,
        step: float,
        decay: float,
        rng: np.random.Generator,
    ) -> None:
        """Move the values that `evaluate` gave towards themselves plus `errors`."""
        forest, targets = self.forest, self._values + errors
        options = options._replace(criterion="mse", sign=False)
        values = forest.predict(x) if self._budget.make_room(n_trees, x, rng) else self._values
        if linear:
            values += linear.boost(forest, _LINEAR_STEP * (targets - values))
        values += TableFitter(forest.tables, x).boost(targets - values, None, _TABLE_L2)
        for _ in range(n_trees):
            if decay < 1:
                forest.scale(decay)
                values *= np.float32(decay)
            residuals = targets - values
            tree, leaf_of_row = grow_tree(data, residuals, None, options, rng)
            fitted = tree.leaves.take(leaf_of_row, axis=0).astype(float)
            least_squares_step = (fitted * residuals).sum() / max((fitted * fitted).sum(), 1e-300)
            forest.add(tree.scaled(step * least_squares_step))
            values += forest.leaves[-1].take(leaf_of_row, axis=0)
        self._values = values

    def get_memory(self) -> list[np.ndarray]:
        return [self._values, *self._budget.remembered]

    def set_memory(self, memory: list[np.ndarray]) -> None:
        values, *self._budget.remembered = memory
        self._values = np.array(values, np.float32).reshape(-1, 1)

    def state_dict(self) -> dict[str, np.ndarray]:
        return self.forest.state_dict()

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        if "columns" not in state:
            raise ZooError("its critic is a network, and cannot become a forest")
        self.forest.load_state_dict(state)
