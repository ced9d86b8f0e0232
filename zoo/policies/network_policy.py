"""A policy whose action distribution comes from a neural network."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space, preprocess_obs
from stable_baselines3.common.torch_layers import (
    BaseFeaturesExtractor,
    CombinedExtractor,
    FlattenExtractor,
    NatureCNN,
    create_mlp,
)
from torch import distributions, nn

from zoo.errors import ZooError
from zoo.policies.array_policy import ArrayPolicy
from zoo.policies.features import pack, packed_dtype
from zoo.policies.heads import Head, Masks
from zoo.spaces import PLAIN_SPACES

_NUMPY_ACTIVATIONS: dict[type, Callable[[np.ndarray], np.ndarray]] = {
    nn.Tanh: np.tanh,
    nn.ReLU: partial(np.maximum, np.float32(0)),
}
_IMPOSSIBLE = -1e9  # a logit; minus infinity would make gradients NaN


class Encoder(nn.Module):
    """Observations to a row of floats: bytes scaled to 0..1, one-hot categories, an extractor."""

    def __init__(self, space: spaces.Space[Any], extractor: BaseFeaturesExtractor) -> None:
        super().__init__()
        self.space, self.extractor, self.width = space, extractor, extractor.features_dim

    def forward(self, observations: Any) -> torch.Tensor:
        return self.extractor(_as_floats(observations, self.space))


class NetworkPolicy(nn.Module, ArrayPolicy):
    """observation -> `encoder` -> `actor` -> `head` -> action. Critics belong to the algorithm.

    :param net_arch: Hidden widths, or `dict(pi=[...], vf=[...])`. After a CNN the default is none.
    :param activation_fn: Between the hidden layers.
    :param features_extractor_class: As in SB3; by default it suits the observation space.
    :param features_extractor_kwargs: Its arguments.
    :param log_std_init: For Box actions, in units where the box is -1..1; None suits its size.
    :param optimizer_class: For the actor and the critic.
    :param optimizer_kwargs: Its arguments, such as `weight_decay`.
    """

    default_extractor: ClassVar[type[BaseFeaturesExtractor]] = FlattenExtractor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        net_arch: list[int] | dict[str, list[int]] | None = None,
        activation_fn: type[nn.Module] = nn.ReLU,
        features_extractor_class: type[BaseFeaturesExtractor] | None = None,
        features_extractor_kwargs: dict[str, Any] | None = None,
        log_std_init: float | None = None,
        optimizer_class: type[torch.optim.Optimizer] = torch.optim.Adam,
        optimizer_kwargs: dict[str, Any] | None = None,
    ) -> None:
        nn.Module.__init__(self)
        ArrayPolicy.__init__(self, observation_space, action_space)
        is_dict = isinstance(observation_space, spaces.Dict)
        extractor: Any = features_extractor_class or (
            CombinedExtractor if is_dict else self.default_extractor
        )
        if extractor is NatureCNN and not is_image_space(observation_space):
            raise ZooError(f"CnnPolicy needs images, not {observation_space}; use MlpPolicy")
        if net_arch is None:
            net_arch = [] if extractor is NatureCNN else [128, 128]
        self._widths = _widths_by_role(net_arch)
        self._extractor = partial(extractor, observation_space, **features_extractor_kwargs or {})
        self._activation_fn = activation_fn
        quick = {"fused": True} if optimizer_class in (torch.optim.Adam, torch.optim.AdamW) else {}
        optimizer: Any = optimizer_class
        self.new_optimizer = partial(optimizer, **quick | (optimizer_kwargs or {}))
        self._dtype = packed_dtype(observation_space, _stored_type)

        self.head = Head(action_space, log_std_init)
        self.encoder = self.new_encoder()
        self.actor = self.new_layers(self.encoder.width, self.head.n_outputs, "pi")
        with torch.no_grad():  # begin with actions that hardly depend on the state
            for parameter in self.actor[-1].parameters():
                parameter.mul_(0.01)
        if self.head.n_means:
            self.log_std = nn.Parameter(torch.tensor(self.head.log_std))

    def __repr__(self) -> str:
        n_weights = sum(parameter.numel() for parameter in self.parameters())
        return f"<{type(self).__name__}: hidden layers {self._widths['pi']}, {n_weights:,} weights>"

    @property
    def device(self) -> torch.device:
        return next(self.actor.parameters()).device

    @property
    def observation_bytes(self) -> int:
        """The size of one row of `features`."""
        return self._dtype.itemsize * math.prod(self.observation_space.shape or ())

    def new_encoder(self) -> Encoder:
        return Encoder(self.observation_space, self._extractor())

    def new_layers(
        self, n_inputs: int, n_outputs: int, role: str = "vf", at_least: Sequence[int] = ()
    ) -> nn.Sequential:
        """`at_least` are the hidden widths to use if `net_arch` gives none."""
        widths = list(self._widths[role] or at_least)
        return nn.Sequential(*create_mlp(n_inputs, n_outputs, widths, self._activation_fn))

    def new_value_function(self) -> nn.Module:
        """Observations to a value each, sharing nothing with the actor."""
        encoder = self.new_encoder()
        layers = nn.Sequential(encoder, self.new_layers(encoder.width, 1), nn.Flatten(0))
        return layers.to(self.device)

    def features(self, observations: Any) -> np.ndarray:
        """A batch as one new array, in which bytes stay bytes. A Dict's parts become fields."""
        return pack(observations, self._dtype)

    def tensors(self, features: np.ndarray) -> Any:
        """`features`, as the networks take them."""
        if features.dtype.names:
            return {key: self.tensors(features[key].copy()) for key in features.dtype.names}
        return torch.as_tensor(np.ascontiguousarray(features), device=self.device)

    def forward(self, observations: Any) -> torch.Tensor:
        """Logits, or means in units where the box is -1..1."""
        return self.actor(self.encoder(observations))

    def trace(self, observations: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        return self(observations), {}

    def masked(self, logits: torch.Tensor, masks: Masks) -> torch.Tensor:
        if masks is None:
            return logits
        return logits.masked_fill(torch.as_tensor(~masks, device=logits.device), _IMPOSSIBLE)

    def distribution(self, observations: Any, masks: Masks = None) -> distributions.Distribution:
        """Over the head's samples, with gradients."""
        outputs = self.masked(self(observations), masks)
        each: distributions.Distribution
        if self.head.n_means:
            each = distributions.Normal(outputs, self.log_std.exp(), validate_args=False)
        else:
            groups = outputs.split(np.diff(self.head.bounds).tolist(), dim=1)
            widest = max(group.shape[1] for group in groups)
            padded = [
                nn.functional.pad(group, (0, widest - group.shape[1]), value=_IMPOSSIBLE)
                for group in groups
            ]
            each = distributions.Categorical(logits=torch.stack(padded, 1), validate_args=False)
        return distributions.Independent(each, 1, validate_args=False)

    def output_function(self) -> Callable[[np.ndarray], np.ndarray]:
        """`forward` from and to arrays. Ask again after the weights change."""
        if self.head.n_means:
            self.head.log_std = self.log_std.detach().cpu().numpy().copy()
        is_plain = (
            type(self).forward is NetworkPolicy.forward
            and type(self.encoder.extractor) is FlattenExtractor
            and isinstance(self.observation_space, spaces.Box)
            and self._activation_fn in _NUMPY_ACTIVATIONS
        )
        return self._numpy_forward() if is_plain else self._torch_forward

    def outputs(self, observations: Any) -> np.ndarray:
        return self.output_function()(self.features(observations))

    @torch.no_grad()
    def _torch_forward(self, features: np.ndarray) -> np.ndarray:
        return np.asarray(self(self.tensors(features)).cpu().numpy())

    def _numpy_forward(self) -> Callable[[np.ndarray], np.ndarray]:
        """On a few rows, torch spends far longer dispatching than multiplying."""
        arrays = [parameter.detach().cpu().numpy() for parameter in self.actor.parameters()]
        *hidden, last = zip(arrays[::2], arrays[1::2], strict=True)
        activation, is_bytes = _NUMPY_ACTIVATIONS[self._activation_fn], self._dtype == np.uint8

        def forward(features: np.ndarray) -> np.ndarray:
            x = features.reshape(len(features), -1).astype(np.float32, copy=False)
            if is_bytes:
                x = x / np.float32(255)
            for weight, bias in hidden:
                x = activation(x @ weight.T + bias)
            return np.asarray(x @ last[0].T + last[1])

        return forward


class CnnNetworkPolicy(NetworkPolicy):
    default_extractor = NatureCNN


def _widths_by_role(net_arch: Any) -> dict[str, list[int]]:
    given = net_arch if isinstance(net_arch, dict) else {"pi": net_arch, "vf": net_arch}
    widths = {"vf" if role == "qf" else role: each for role, each in given.items()}
    if widths.keys() != {"pi", "vf"} or not all(
        isinstance(each, list | tuple) and all(type(n) is int and n > 0 for n in each)
        for each in widths.values()
    ):
        raise ZooError(f"net_arch should be a list of widths or dict(pi=, vf=), not {net_arch!r}")
    return widths


def _stored_type(space: spaces.Space[Any]) -> Any:
    if not isinstance(space, PLAIN_SPACES):
        raise ZooError(f"unsupported observation space {space}")
    return np.float32 if isinstance(space, spaces.Box) and space.dtype != np.uint8 else space.dtype


def _as_floats(observations: Any, space: spaces.Space[Any]) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _as_floats(observations[key], part) for key, part in space.items()}
    if isinstance(space, spaces.Box):
        floats = observations.float().reshape(-1, *space.shape or (1,))
        return floats / 255 if space.dtype == np.uint8 else floats
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        observations = observations - torch.as_tensor(space.start, device=observations.device)
    return preprocess_obs(observations, space)
