"""What the torch algorithms share: the policy, and one optimiser step."""

import inspect
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.utils import update_learning_rate

from zoo.algos.options import Count, CountOrZero, NonNegative, Scheduled
from zoo.envs.stacking import stacking_of
from zoo.errors import NonFiniteError, ZooError, unknown_name
from zoo.kernels import one_blas_thread
from zoo.learning.collecting import BatchAlgorithm, Function
from zoo.learning.replay import Replay
from zoo.learning.threads import threads_for
from zoo.policies.network_policy import CnnNetworkPolicy, NetworkPolicy
from zoo.spaces import PLAIN_SPACES

LearningRate = Annotated[Scheduled, "Of the optimiser."]
MaxGradNorm = Annotated[NonNegative, "Longer gradients are shortened to this. 0 turns that off."]
BufferSize = Annotated[Count, "Steps to keep, summed over the envs."]
LearningStarts = Annotated[CountOrZero, "Steps to store before any is replayed."]
_COPIES_IN_AN_UPDATE = 8


class NetworkAlgorithm(BatchAlgorithm):
    """All randomness after the first weights comes from `rng`, so the device does not change it."""

    policy_aliases: ClassVar[dict[str, Any]] = {
        "MlpPolicy": NetworkPolicy,
        "MultiInputPolicy": NetworkPolicy,
        "CnnPolicy": CnnNetworkPolicy,
    }
    action_spaces: ClassVar[tuple[Any, ...]] = PLAIN_SPACES
    policy: NetworkPolicy  # type: ignore[assignment]  # no BasePolicy
    max_grad_norm: float
    buffer_size: int = 0
    learning_starts: int = 0
    replay_buffer: Replay | None = None

    def _check_options(self) -> None:
        if self.learning_starts > self.buffer_size:
            raise ZooError("learning_starts cannot exceed buffer_size: replay would never begin")

    def _setup_model(self) -> None:
        known = list(inspect.signature(self.policy_class).parameters)[2:]
        for name in self.policy_kwargs.keys() - known if "kwargs" not in known else ():
            raise unknown_name("policy_kwargs key", name, known)
        self.set_random_seed(self.seed)
        policy_class: Any = self.policy_class
        self.policy = policy_class(self.observation_space, self.action_space, **self.policy_kwargs)
        self.policy.to(self.device)
        self.policy.rng = self.rng.spawn(1)[0]

    @contextmanager
    def _limited_threads(self) -> Iterator[None]:
        with threads_for(self.policy), one_blas_thread():
            yield

    def get_memory(self) -> dict[str, Any]:
        return {} if self.replay_buffer is None else {"buffer": self.replay_buffer.state_dict()}

    def set_memory(self, memory: dict[str, Any]) -> None:
        if self.replay_buffer is not None:
            self.replay_buffer.load_state_dict(memory["buffer"])

    def memory_needed(self, total_timesteps: int) -> float:
        observation = self.policy.observation_bytes
        stored = (
            min(self.buffer_size, total_timesteps) * observation * self._observations_per_step()
        )
        widths = sum(getattr(layer, "out_features", 0) for layer in self.policy.actor)
        per_row = _COPIES_IN_AN_UPDATE * observation + 16 * widths
        return float(stored + self._longest_batch() * self.n_envs * per_row)

    def _observations_per_step(self) -> float:
        """What a stored step takes, in observations. Neighbours share their frames."""
        return 1 / stacking_of(self.env).n_frames

    def _longest_batch(self) -> int:
        return self.steps_per_env

    def _output_function(self) -> Function:
        return self.policy.output_function()

    @torch.no_grad()
    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        if not hasattr(self, "critic"):
            return super()._values(observations, action_masks)
        return array(self.critic(self.policy.tensors(self.policy.features(observations))))

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        """On the device, with floats as float32."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        return torch.as_tensor(array, device=self.device)

    def _apply_gradients(self, optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
        """Clip what `backward` has added up, take a step, and clear it."""
        parameters = optimizer.param_groups[0]["params"]
        limit = self.max_grad_norm or float("inf")
        is_finite = torch.nn.utils.clip_grad_norm_(parameters, limit).isfinite()
        if is_finite:
            update_learning_rate(optimizer, learning_rate)
            optimizer.step()
        optimizer.zero_grad()
        if not is_finite:
            raise NonFiniteError(
                f"the gradient is not finite after {self.num_timesteps:,} steps; "
                "try a lower learning_rate, or normalize: true"
            )


def array(tensor: torch.Tensor) -> np.ndarray:
    """A tensor's values, without its gradient."""
    return tensor.detach().cpu().numpy().astype(float)
