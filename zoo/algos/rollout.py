"""What a policy saw and did, in arrays of (n_steps, n_envs, ...)."""

from dataclasses import dataclass, fields

import numpy as np

from zoo.maths.returns import returns_without_critic, standardize


@dataclass
class Rollout:
    features: np.ndarray  # the observations, as `policy.features` gives them
    outputs: np.ndarray  # of the policy's forest or network
    actions: np.ndarray  # as the head sampled them
    log_probs: np.ndarray  # under the policy that acted
    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    timed_out_at: np.ndarray  # the true successor's features for each truncated step, in order
    last_features: np.ndarray  # (n_envs, ...): where the envs are now

    def __len__(self) -> int:
        return len(self.rewards)

    @property
    def ended(self) -> np.ndarray:
        return np.asarray(self.terminated | self.truncated)

    def every_state(self) -> np.ndarray:
        """The steps' features as rows, followed by those of the successors that are not steps."""
        return np.concatenate([rows(self.features), self.last_features, self.timed_out_at])

    def with_successors(self, of_every_state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split something known of `every_state` into each step's, and its true successor's."""
        n_steps, n_envs = self.rewards.shape
        in_order, timed_out = np.split(of_every_state, [(n_steps + 1) * n_envs])
        in_order = in_order.reshape(n_steps + 1, n_envs, *in_order.shape[1:])
        successors = in_order[1:].copy()
        successors[self.truncated] = timed_out
        return in_order[:-1], successors

    def standardized_returns(self, gamma: float) -> np.ndarray:
        """Advantages for the methods that have no critic: a float32 column with a row per step."""
        returns = returns_without_critic(self.rewards, self.terminated, self.ended, gamma)
        return standardize(returns).astype(np.float32).reshape(-1, 1)

    def after(self, earlier: "Rollout | None", n_steps: int) -> "Rollout":
        """This rollout, preceded by as much of `earlier` (which is used up) as makes `n_steps`."""
        if earlier is None or len(self) >= n_steps:
            return self
        dropped = max(0, len(earlier) + len(self) - n_steps)
        starts = {field.name: dropped for field in fields(self)}
        starts["timed_out_at"] = int(earlier.truncated[:dropped].sum())
        starts["last_features"] = len(earlier.last_features)
        return Rollout(
            *(_slide(getattr(earlier, name), n, getattr(self, name)) for name, n in starts.items())
        )


def _slide(window: np.ndarray, n_dropped: int, new: np.ndarray) -> np.ndarray:
    """`window[n_dropped:]`, then `new`: in place if that fits, as fresh memory is slow to touch."""
    if n_dropped != len(new):
        return np.concatenate([window[n_dropped:], new])
    flat = window.reshape(-1)
    flat[: flat.size - new.size] = flat[new.size :]
    flat[flat.size - new.size :] = new.reshape(-1)
    return flat.reshape(window.shape)


def rows(steps: np.ndarray) -> np.ndarray:
    """A view with the step and env axes merged."""
    return steps.reshape(-1, *steps.shape[2:])
