"""The policy gradient of whole episodes' returns (Williams 1992)."""

from typing import Annotated

import numpy as np

from zoo.algos.networks.base import LearningRate, MaxGradNorm, NetworkAlgorithm
from zoo.algos.options import Count, EntCoef, Gamma, with_options
from zoo.learning.batch import Batch
from zoo.learning.loop import Step
from zoo.maths.returns import returns_without_critic, standardize

_USUAL_EPISODE = 1000  # steps, where the env has no time limit


@with_options
class REINFORCE(NetworkAlgorithm):
    """One step on the mean of `-(A log pi(a|s) + ent_coef H)`, with A the standardised return.

    Each env plays an equal quota of episodes, since the first to finish would be the short ones.
    What it plays while waiting for the others is not used, and every env starts afresh.
    """

    learning_rate: LearningRate = 2e-3  # type: ignore[assignment]
    n_episodes: Annotated[
        Count, "Episodes in a batch, rounded up to a multiple of the number of envs."
    ] = 8
    max_episode_steps: Annotated[
        Count, "A batch ends when the envs have had this many steps per episode."
    ] = 30_000
    gamma: Gamma = 0.99
    normalize_returns: Annotated[bool, "Standardise them over all the steps of a batch."] = True
    ent_coef: EntCoef = 0.0
    max_grad_norm: MaxGradNorm = 0.5

    @property
    def _quota(self) -> int:
        return -(-self.n_episodes // self.n_envs)

    def _setup_model(self) -> None:
        super()._setup_model()
        self.optimizer = self.policy.new_optimizer(self.policy.parameters())

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "optimizer"], []

    def _collect(self) -> Batch:
        if not np.all(self._last_episode_starts):
            self._reset_env()
        self._n_finished = np.zeros(self.n_envs, int)
        return super()._collect()

    def _is_batch_complete(self, n_steps: int, last: Step) -> bool:
        self._n_finished += last.terminated | last.truncated
        quota = self._quota
        return self._n_finished.min() >= quota or n_steps >= quota * self.max_episode_steps

    def _longest_batch(self) -> int:
        spec = self.env.get_attr("spec", 0)[0] if self.env else None
        time_limit = getattr(spec, "max_episode_steps", None) or _USUAL_EPISODE
        return self._quota * min(time_limit, self.max_episode_steps)

    def _update(self, batch: Batch) -> None:
        ended = batch.ended
        in_quota = (ended.cumsum(axis=0) - ended < self._quota).T
        ended[-1] = True
        by_episode = {
            name: column.swapaxes(0, 1)[in_quota]
            for name, column in batch.with_columns(ended=ended).steps.items()
        }
        rewards, terminated, ended = (
            by_episode[name][:, None] for name in ("rewards", "terminated", "ended")
        )
        returns = returns_without_critic(rewards, terminated, ended, self.gamma)[:, 0]
        advantages = self._tensor(standardize(returns) if self.normalize_returns else returns)

        observations = self.policy.tensors(by_episode["features"])
        pi = self.policy.distribution(observations, by_episode.get("masks"))
        log_probs, entropy = pi.log_prob(self._tensor(by_episode["actions"])), pi.entropy()
        loss = -(advantages * log_probs + self._now(self.ent_coef) * entropy).mean()
        loss.backward()
        self._apply_gradients(self.optimizer, self._now(self.learning_rate))
        self.logger.record("train/policy_loss", loss.item())
        self.logger.record("train/entropy_loss", -entropy.mean().item())
