"""Holding a forest to a budget of trees, however long it trains."""

import numpy as np

from zoo.trees.forest import Forest
from zoo.trees.pruning import fold_lightest

_FOLDED_SHARE = 1 / 8
_REMEMBERED_BYTES = 64 << 20
_MAX_REMEMBERED_ROWS = 32_768


class TreeBudget:
    """Keeps a forest at or under `max_trees`, by folding an eighth of them into the rest.

    A fold must preserve the forest on more than the latest batch, so rows are sampled from all the
    batches that lead up to it.
    """

    def __init__(self, forest: Forest, max_trees: int) -> None:
        self.forest, self.max_trees = forest, max_trees
        self._n_folded = max(1, int(max_trees * _FOLDED_SHARE))
        self._n_rows = min(
            _MAX_REMEMBERED_ROWS, 16 * max_trees, _REMEMBERED_BYTES // (4 * forest.n_features)
        )
        self.remembered: list[np.ndarray] = []

    def make_room(self, n_trees: int, x: np.ndarray, rng: np.random.Generator) -> bool:
        """Call before adding `n_trees` fitted on the rows `x`. Returns whether it folded."""
        room = self.max_trees - len(self.forest)
        if room < n_trees:
            n_kept = max(0, self.max_trees - max(self._n_folded, n_trees))
            fold_lightest(self.forest, np.concatenate([*self.remembered, x]), n_kept)
            self.remembered = []
            return True
        if room <= self._n_folded:
            n_sampled = min(len(x), max(1, self._n_rows * n_trees // self._n_folded))
            self.remembered.append(x[rng.choice(len(x), n_sampled, replace=False)])
        return False
