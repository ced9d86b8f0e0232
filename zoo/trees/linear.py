"""The linear part of a forest, boosted like a tree: by least squares on the gradient."""

from collections.abc import Mapping

import numpy as np

from zoo.errors import ZooError
from zoo.kernels import kernel
from zoo.trees.forest import Forest, no_limits

_RIDGE = 0.01  # relative to each feature's squared scale
_RIDGE_IF_IDLE = 0.3


class LinearFitter:
    """Ridge regression, factored once per batch so that each fit is two matrix products.

    A feature's scale is the widest spread that it has ever had. A batch in which it hardly moves
    then cannot give it a slope that is absurd over its usual range.

    A slope is trusted within `limits`: the range seen, and as much again on each side. A feature
    that leaps past them counts as being at the limit, so it cannot saturate a softmax.
    """

    def __init__(self, n_features: int) -> None:
        self.scale = np.zeros(n_features)
        self.seen, self.limits = np.zeros((2, n_features), np.float32), no_limits(n_features)

    def use_rows(self, x: np.ndarray, slopes: np.ndarray | None = None) -> None:
        """Given the `slopes` so far, a feature with a small one moves slowly: it may be noise."""
        x = self._within_limits(x)
        self._mean = x.mean(axis=0, dtype=float)
        centred = x - self._mean
        spread = np.maximum(centred.std(axis=0), np.abs(centred).max(axis=0) / 8)
        self.scale = np.max([self.scale, spread, np.ptp(self.seen.astype(float), axis=0) / 16], 0)
        self._inverse_scale = 1 / np.where(self.scale > 0, self.scale, np.inf)
        self._standard = (centred * self._inverse_scale).astype(np.float32)
        covariance = (self._standard.T @ self._standard).astype(float) / len(x)
        ridge = np.full(x.shape[1], _RIDGE)
        if slopes is not None and slopes.any():
            sizes = np.linalg.norm(slopes * self.scale, axis=0)
            ridge += _RIDGE_IF_IDLE * (1 / np.maximum(sizes / sizes.max(), 0.1) - 1)
        self._solve = np.linalg.inv(covariance + np.diag(ridge)) / len(x)

    def boost(self, forest: Forest, targets: np.ndarray) -> np.ndarray:
        """Add the fit to the forest's linear part. Returns what that adds to each row's output."""
        offset = targets.mean(axis=0)
        standard_slopes = self._solve @ (self._standard.T @ (targets - offset))
        slopes = standard_slopes.T * self._inverse_scale
        forest.add_linear(offset - slopes @ self._mean, slopes, self.limits)
        return np.asarray(self._standard @ standard_slopes.astype(np.float32) + offset)

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"scale": self.scale.copy(), "seen": self.seen.copy(), "limits": self.limits.copy()}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        for name, current in self.state_dict().items():
            saved = state.get(name, current)  # format 1 has the scale alone
            if saved.shape != current.shape:
                raise ZooError("the linear part's scales do not fit the features")
            setattr(self, name, np.array(saved, current.dtype, order="C"))

    def _within_limits(self, x: np.ndarray) -> np.ndarray:
        """Widen the limits where that changes the output on none of these rows, and apply them."""
        ends, is_new = _column_ends(x), self.scale == 0  # a feature that never moved has no slope
        inside = np.where(is_new, ends, ends.clip(*self.limits))
        self.seen = _widest(inside, np.where(is_new | ~self.seen.any(axis=0), inside, self.seen))
        with np.errstate(over="ignore"):
            wanted = self.seen + np.ptp(self.seen, axis=0) * np.array([[-1], [1]], np.float32)
        widened = np.where(inside == ends, _widest(self.limits, wanted), self.limits)
        self.limits = np.where(is_new, wanted, widened)
        return x if (inside == ends).all() else x.clip(*self.limits)


def _widest(one: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.array([np.minimum(one[0], other[0]), np.maximum(one[1], other[1])])


@kernel
def _column_ends(x: np.ndarray) -> np.ndarray:
    """NumPy's own minimum down the columns of a narrow array is ten times slower."""
    ends = np.stack((x[0], x[0]))
    for row in range(len(x)):
        for feature in range(x.shape[1]):
            ends[0, feature] = min(ends[0, feature], x[row, feature])
            ends[1, feature] = max(ends[1, feature], x[row, feature])
    return ends
