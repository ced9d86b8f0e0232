"""Policy learning by weighting exploration with the returns (Kober and Peters 2008)."""

from typing import Annotated, Any

import numpy as np

from zoo.algos.options import Fraction, Positive, with_options
from zoo.learning.searching import SearchAlgorithm, Trials
from zoo.maths.search import power_weights, weighted_covariance


@with_options
class PoWER(SearchAlgorithm):
    """Draws a linear policy's weights from a Gaussian, and refits it to those that scored best."""

    sharpness: Annotated[
        Positive, "At a start, the best candidate weighs `exp(sharpness)` times the worst."
    ] = 10.0
    weight_cutoff: Annotated[
        Fraction, "Candidates below this share of the best one's weight are dropped."
    ] = 1e-4
    variance_decay: Annotated[
        bool, "Do not fit the covariance: use `std_init^2 / ln(epoch + 2)` in every direction."
    ] = False

    def _draw(self, first_observations: Any) -> tuple[np.ndarray, np.ndarray]:
        mean, covariance = self.policy.mean, self.policy.covariance
        weights = self.rng.multivariate_normal(mean, covariance, self.n_envs, method="cholesky")
        return np.empty((self.n_envs, 0)), weights

    def _update(self, trials: Trials) -> None:
        policy = self.policy
        importance = power_weights(trials.returns, self.sharpness, self.weight_cutoff)
        if not importance.any():
            return
        # The best sample weighs 1, so no total but 0 is below that. Every start gets an equal say.
        importance = (importance / np.maximum(importance.sum(axis=1, keepdims=True), 1)).ravel()
        policy.mean = np.average(trials.weights, axis=0, weights=importance)
        if self.variance_decay:
            variance = max(
                self.std_init**2 / np.log(self._n_updates + 2), self._now(self.min_std) ** 2
            )
            policy.covariance = variance * np.eye(policy.n_weights)
        else:
            fitted = weighted_covariance(trials.weights - policy.mean, importance)
            policy.covariance = self._blend(policy.covariance, fitted)
        self.logger.record("train/std", float(np.sqrt(policy.covariance.diagonal().mean())))
        self.logger.record("train/effective_samples", importance.sum() ** 2 / (importance**2).sum())
