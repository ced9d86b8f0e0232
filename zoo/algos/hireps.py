"""Hierarchical relative entropy policy search (Daniel, Neumann and Peters 2012)."""

from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from scipy.linalg import solve_triangular
from scipy.special import log_softmax, softmax

from zoo.algos.options import Positive, Share, with_options
from zoo.learning.searching import Population, SearchAlgorithm, Starts, Trials
from zoo.maths.search import fit_softmax, hireps_weights, weighted_covariance
from zoo.policies.linear_policy import GatedLinearPolicy

_GATE_RIDGE = 0.02
_MEAN_RIDGE = 0.01  # an option that wins almost no weight stays where it is


@with_options
class HiREPS(SearchAlgorithm):
    """A gate looks at an episode's start and picks an option: a Gaussian over linear policies."""

    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        SearchAlgorithm.policy_aliases, GatedLinearPolicy
    )
    population: Population = 8
    n_starts: Starts = 8
    n_options: Annotated[
        int, Field(ge=1, le=64), "How many options the gate chooses from. 1 gives contextual REPS."
    ] = 2
    kl_bound: Annotated[
        Positive, "How far an epoch's weighted samples may be from the drawn ones."
    ] = 0.7
    overlap: Annotated[
        Share, "An epoch cuts the entropy of which option explains a sample to this share."
    ] = 0.8
    option_exploration: Annotated[
        Share, "The share of the episodes whose option is drawn uniformly."
    ] = 0.2
    context_ridge: Annotated[Positive, "Damps how an option's mean depends on the start."] = 10.0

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
