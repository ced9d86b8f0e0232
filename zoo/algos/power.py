"""Policy learning by weighting exploration with the returns (Kober and Peters 2008)."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.options import Count, Fraction, Positive, Scheduled, Seed, checked_options
from zoo.algos.search_base import AtLeastTwo, Degree, SearchAlgorithm, Trials
from zoo.maths.search import power_weights, weighted_covariance
from zoo.policies.bases import BasisName


class PoWER(SearchAlgorithm):
    """Draws a linear policy's weights from a Gaussian, and refits it to those that scored best.

    :param population: Candidates per start. They all play an episode from the same seed.
    :param n_starts: Starts per epoch.
    :param sharpness: At a start, the best candidate weighs `exp(sharpness)` times the worst.
    :param weight_cutoff: Candidates below this share of the best one's weight are dropped.
    :param std_init: The first standard deviation of every weight.
    :param min_std: The least standard deviation in any direction.
    :param covariance_step: How far an epoch moves the covariance to the fitted one.
    :param variance_decay: Do not fit it: use `std_init^2 / ln(epoch + 2)` in every direction.
    :param feature_map: `identity`, `polynomial`, `joint_angle` (a polynomial of angles) or `rbf`.
    :param degree: Of the two polynomial maps.
    :param angle_pairs: For `joint_angle`, the indices of each angle's cosine and sine.
    :param n_centres: For `rbf`, along each input.
    :param bias: Give all but `rbf` a constant feature.
    :param max_episode_steps: An episode is scored after this many steps at most.
    """

    sharpness: float
    weight_cutoff: float
    variance_decay: bool

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        population: AtLeastTwo = 16,
        n_starts: Count = 1,
        sharpness: Positive = 10.0,
        weight_cutoff: Fraction = 1e-4,
        std_init: Positive = 1.0,
        min_std: Scheduled = 0.05,
        covariance_step: Fraction = 0.1,
        variance_decay: bool = False,
        feature_map: BasisName = "identity",
        degree: Degree = 3,
        angle_pairs: Sequence[tuple[int, int]] = ((0, 1),),
        n_centres: AtLeastTwo = 3,
        bias: bool = True,
        max_episode_steps: Count = 30_000,
        stats_window_size: Count = 100,
        tensorboard_log: str | None = None,
        policy_kwargs: dict[str, Any] | None = None,
        verbose: int = 0,
        seed: Seed | None = None,
        device: Any = "auto",
        _init_setup_model: bool = True,
    ) -> None:
        super().__init__(policy, env)
        if _init_setup_model:
            self._setup_model()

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
                self.std_init**2 / np.log(self._n_updates + 2), self._now("min_std") ** 2
            )
            policy.covariance = variance * np.eye(policy.n_weights)
        else:
            fitted = weighted_covariance(trials.weights - policy.mean, importance)
            policy.covariance = self._blend(policy.covariance, fitted)
        self.logger.record("train/std", float(np.sqrt(policy.covariance.diagonal().mean())))
        self.logger.record("train/effective_samples", importance.sum() ** 2 / (importance**2).sum())
