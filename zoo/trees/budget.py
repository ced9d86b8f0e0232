"""Holding a forest to a budget of trees, however long it trains."""

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.pruning import fold_lightest

_FOLDED_SHARE = 1 / 4
_REMEMBERED_BYTES = 64 << 20
_MAX_REMEMBERED_ROWS = 32_768
_ROWS_PER_TREE = 48


class TreeBudget:
    """Keeps a forest at or under `max_trees`, by folding a quarter of them into the rest.

    A fold must preserve the forest on more than the latest batch, so rows are sampled from all the
    batches that lead up to it.
    """

    def __init__(self, forest: Forest, max_trees: int) -> None:
        self.forest, self.max_trees = forest, max_trees
        self._n_folded = max(1, int(max_trees * _FOLDED_SHARE))
        fitting_in_memory = _REMEMBERED_BYTES // (4 * forest.n_features)
        self._n_rows = min(_MAX_REMEMBERED_ROWS, _ROWS_PER_TREE * max_trees, fitting_in_memory)
        self.remembered: list[np.ndarray] = []

    def make_room(self, n_trees: int, x: np.ndarray, rng: np.random.Generator) -> bool:
        """Call before adding `n_trees` fitted on the rows `x`. Returns whether it folded."""
        room = self.max_trees - len(self.forest)
        if room >= self._n_folded + n_trees:
            return False
        n_sampled = max(1, self._n_rows * n_trees // max(self._n_folded, n_trees))
        if room < n_trees:  # a loaded model remembers nothing yet
            n_sampled = max(n_sampled, self._n_rows - sum(map(len, self.remembered)))
        self.remembered.append(x[rng.choice(len(x), min(n_sampled, len(x)), replace=False)])
        if room >= n_trees:
            return False
        n_kept = self.max_trees - max(self._n_folded, n_trees)
        fold_lightest(self.forest, np.concatenate(self.remembered), n_kept)
        self.remembered = []
        return True
