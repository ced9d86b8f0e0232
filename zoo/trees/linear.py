"""The linear part of a forest, boosted like a tree: by least squares on the gradient."""

from collections.abc import Mapping

import numpy as np

from zoo.errors import ZooError

_RIDGE = 0.01  # relative to each feature's squared scale


class LinearFitter:
    """Ridge regression, factored once per batch so that each fit is two matrix products.

    A feature's scale is the widest spread that it has ever had. A batch in which it hardly moves
    then cannot give it a slope that is absurd over its usual range.
    """

    def __init__(self, n_features: int) -> None:
        self.scale = np.zeros(n_features)

    def use_rows(self, x: np.ndarray) -> None:
        self._mean = x.mean(axis=0, dtype=float)
        centred = x - self._mean
        spread = np.maximum(centred.std(axis=0), np.abs(centred).max(axis=0) / 8)
        self.scale = np.maximum(self.scale, spread)
        self._inverse_scale = 1 / np.where(self.scale > 0, self.scale, np.inf)
        self._standard = (centred * self._inverse_scale).astype(np.float32)
        covariance = (self._standard.T @ self._standard).astype(float) / len(x)
        self._solve = np.linalg.inv(covariance + _RIDGE * np.eye(x.shape[1])) / len(x)

    def fit(self, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The bias, the (n_outputs, n_features) slopes and the fitted value of each row."""
        offset = targets.mean(axis=0)
        standard_slopes = self._solve @ (self._standard.T @ (targets - offset))
        slopes = standard_slopes.T * self._inverse_scale
        fitted = self._standard @ standard_slopes.astype(np.float32) + offset
        return offset - slopes @ self._mean, slopes, fitted

    def state_dict(self) -> dict[str, np.ndarray]:
        return {"scale": self.scale.copy()}

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        if state["scale"].shape != self.scale.shape:
            raise ZooError("the linear part's scales do not fit the features")
        self.scale = np.array(state["scale"], float)
