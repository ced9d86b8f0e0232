"""Hierarchical relative entropy policy search (Daniel, Neumann and Peters 2012)."""

from collections.abc import Sequence
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.linalg import solve_triangular
from scipy.special import log_softmax, softmax
from stable_baselines3.common.type_aliases import GymEnv

from zoo.algos.options import Count, Fraction, Positive, Scheduled, Seed, Share, checked_options
from zoo.algos.search_base import AtLeastTwo, Degree, SearchAlgorithm, Trials
from zoo.maths.search import fit_softmax, hireps_weights, weighted_covariance
from zoo.policies.bases import BasisName
from zoo.policies.linear_policy import GatedLinearPolicy

_GATE_RIDGE = 0.02
_MEAN_RIDGE = 0.01  # an option that wins almost no weight stays where it is


class HiREPS(SearchAlgorithm):
    """A gate looks at an episode's start and picks an option: a Gaussian over linear policies.

    :param n_options: How many options the gate chooses from. 1 gives contextual REPS.
    :param population: Candidates per start. They all play an episode from the same seed.
    :param n_starts: Starts per epoch, from which the gate learns.
    :param kl_bound: How far an epoch's weighted samples may be from the drawn ones.
    :param overlap: An epoch cuts the entropy of which option explains a sample to this share.
    :param option_exploration: The share of the episodes whose option is drawn uniformly.
    :param context_ridge: Damps how an option's mean depends on the start.
    :param std_init: The first standard deviation of every weight.
    :param min_std: The least standard deviation in any direction.
    :param covariance_step: How far an epoch moves a covariance to the fitted one.
    :param feature_map: As in `PoWER`, like the options after it.
    """

    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        SearchAlgorithm.policy_aliases, GatedLinearPolicy
    )
    n_options: int
    kl_bound: float
    overlap: float
    option_exploration: float
    context_ridge: float

    @checked_options
    def __init__(
        self,
        policy: Any,
        env: GymEnv | str | None,
        *,
        n_options: Annotated[int, Field(ge=1, le=64)] = 2,
        population: AtLeastTwo = 8,
        n_starts: Count = 8,
        kl_bound: Positive = 0.7,
        overlap: Share = 0.8,
        option_exploration: Share = 0.2,
        context_ridge: Positive = 10.0,
        std_init: Positive = 1.0,
        min_std: Scheduled = 0.05,
        covariance_step: Fraction = 0.1,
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

    def _setup_model(self, **more: Any) -> None:
        super()._setup_model(n_options=self.n_options)
        offsets = self.policy.mean[:, -1]  # equal options would stay equal, so they start apart
        offsets[:] = self.rng.normal(0, self.std_init / 4, offsets.shape)

    def _option_chances(self, contexts: np.ndarray) -> np.ndarray:
        gated = softmax(contexts @ self.policy.gate, axis=1)
        return np.asarray(gated + self.option_exploration * (1 / self.n_options - gated))

    def _draw(self, first_observations: Any) -> tuple[np.ndarray, np.ndarray]:
        policy, contexts = self.policy, self.policy.contexts(first_observations)
        options = self.rng.multinomial(1, self._option_chances(contexts)).argmax(axis=1)
        noise = self.rng.standard_normal((self.n_envs, policy.n_weights))
        by_option = contexts @ policy.mean + noise @ np.linalg.cholesky(policy.covariance).mT
        return contexts, by_option[options, np.arange(self.n_envs)]

    def _log_responsibilities(self, trials: Trials) -> np.ndarray:
        """log q: how likely each option is to have drawn each sample."""
        log_joint = np.log(self._option_chances(trials.contexts))
        for option, root in enumerate(np.linalg.cholesky(self.policy.covariance)):
            deviations = trials.weights - trials.contexts @ self.policy.mean[option]
            noise = solve_triangular(root, deviations.T, lower=True)
            log_joint[:, option] -= (noise**2).sum(axis=0) / 2 + np.log(root.diagonal()).sum()
        return np.asarray(log_softmax(log_joint, axis=1))

    def _update(self, trials: Trials) -> None:
        spread = np.ptp(trials.returns, axis=1, keepdims=True)
        if not spread.any():
            return
        returns = trials.returns / np.where(spread > 0, spread, 1)  # or hard starts drown the rest
        policy, contexts, log_q = self.policy, trials.contexts, self._log_responsibilities(trials)
        entropy = float(-(np.exp(log_q) * log_q).sum(axis=1).mean())
        by_start = log_q.reshape(*trials.returns.shape, -1)
        solution = hireps_weights(returns, by_start, self.kl_bound, self.overlap * entropy)
        importance = solution.weights.reshape(log_q.shape)

        ridge = np.diag([*[self.context_ridge] * (contexts.shape[1] - 1), _MEAN_RIDGE])
        for option, shares in enumerate(importance.T):
            deviations = trials.weights - contexts @ policy.mean[option]
            weighted = contexts.T * shares
            change = np.linalg.solve(weighted @ contexts + ridge, weighted @ deviations)
            policy.mean[option] += change
            if shares.sum() > _MEAN_RIDGE:
                fitted = weighted_covariance(deviations - contexts @ change, shares)
                policy.covariance[option] = self._blend(policy.covariance[option], fitted)
        policy.gate = fit_softmax(contexts, importance, policy.gate, _GATE_RIDGE)

        self.logger.record("train/eta", solution.eta)
        self.logger.record("train/option_overlap", entropy)
        self.logger.record("train/largest_option_share", importance.sum(axis=0).max())
