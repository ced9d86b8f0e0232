"""What a forest policy saw and did, in arrays of (n_steps, n_envs, ...)."""

from dataclasses import dataclass, fields

import numpy as np

from zoo.maths.returns import returns_without_critic, standardize


@dataclass
class Rollout:
    features: np.ndarray
    outputs: np.ndarray  # the policy forest's
    actions: np.ndarray  # as the head sampled them
    log_probs: np.ndarray  # under the policy that acted
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    timed_out_at: np.ndarray  # the true successor's features for each truncated step, in order
    last_features: np.ndarray  # (n_envs, n_features): where the envs are now

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def ended(self) -> np.ndarray:
        return np.asarray(self.terminated | self.truncated)

    def standardized_returns(self, gamma: float) -> np.ndarray:
        """Advantages for the methods that have no critic: a float32 column with a row per step."""
        returns = returns_without_critic(self.rewards, self.terminated, self.ended, gamma)
        return standardize(returns).astype(np.float32).reshape(-1, 1)

    def after(self, earlier: "Rollout | None", n_steps: int) -> "Rollout":
        """This rollout, preceded by as much of the one before as makes `n_steps` steps."""
        if earlier is None or len(self) >= n_steps:
            return self
        dropped = max(0, len(earlier) + len(self) - n_steps)
        starts = {field.name: dropped for field in fields(self)}
        starts["timed_out_at"] = int(earlier.truncated[:dropped].sum())
        starts["last_features"] = len(earlier.last_features)
        return Rollout(
            *(
                np.concatenate([getattr(earlier, name)[start:], getattr(self, name)])
                for name, start in starts.items()
            )
        )


def rows(steps: np.ndarray) -> np.ndarray:
    """A view with the step and env axes merged."""
    return steps.reshape(-1, *steps.shape[2:])
