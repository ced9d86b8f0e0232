"""What the torch algorithms share: the policy, and one optimiser step."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, ClassVar

import numpy as np
import torch
from stable_baselines3.common.utils import update_learning_rate

from zoo.algos.rollout_base import RolloutAlgorithm
from zoo.errors import NonFiniteError, unknown_name
from zoo.kernels import one_blas_thread
from zoo.policies.network_policy import CnnNetworkPolicy, NetworkPolicy

_COPIES_IN_AN_UPDATE = 8


class NetworkAlgorithm(RolloutAlgorithm):
    """All randomness after the first weights comes from `rng`, so the device does not change it."""

    policy_aliases: ClassVar[dict[str, Any]] = {
        "MlpPolicy": NetworkPolicy,
        "MultiInputPolicy": NetworkPolicy,
        "CnnPolicy": CnnNetworkPolicy,
    }
    policy: NetworkPolicy
    max_grad_norm: float
    buffer_size: int = 0
    replay_buffer: Any = None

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
        """Plain layers are too small to gain from threads, which would also reorder their sums."""
        n_threads = torch.get_num_threads()
        if not any(isinstance(layer, torch.nn.Conv2d) for layer in self.policy.modules()):
            torch.set_num_threads(1)
        try:
            with one_blas_thread():
                yield
        finally:
            torch.set_num_threads(n_threads)

    def get_memory(self) -> dict[str, Any]:
        return {} if self.replay_buffer is None else {"buffer": self.replay_buffer.state_dict()}

    def set_memory(self, memory: dict[str, Any]) -> None:
        if self.replay_buffer is not None:
            self.replay_buffer.load_state_dict(memory["buffer"])

    def memory_needed(self, total_timesteps: int) -> float:
        observation, batch = self.policy.observation_bytes, self.steps_per_env * self.n_envs
        n_stored = min(self.buffer_size, total_timesteps)
        stored = self.replay_buffer.bytes_per_step(observation) if n_stored else 0
        widths = sum(getattr(layer, "out_features", 0) for layer in self.policy.actor)
        return float(n_stored * stored + batch * (_COPIES_IN_AN_UPDATE * observation + 16 * widths))

    def _output_function(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.policy.output_function()

    def _tensor(self, array: np.ndarray) -> torch.Tensor:
        """On the device, with floats as float32."""
        array = np.ascontiguousarray(array, np.float32 if array.dtype.kind == "f" else None)
        return torch.as_tensor(array, device=self.device)

    def _apply_gradients(self, optimizer: torch.optim.Optimizer, learning_rate: float) -> None:
        """Clip what `backward` has added up, take a step, and clear it."""
        parameters = optimizer.param_groups[0]["params"]
        limit = self.max_grad_norm or float("inf")
        is_finite = torch.nn.utils.clip_grad_norm_(parameters, limit, foreach=True).isfinite()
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
