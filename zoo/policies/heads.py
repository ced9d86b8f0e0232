"""Heads turn a model's outputs into an action distribution, and its samples into env actions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.errors import ZooError
from zoo.maths.distributions import (
    Derivatives,
    argmax_by_group,
    categorical_derivatives,
    gaussian_derivatives,
)

MAX_OUTPUTS = 4096
# The default noise has this length in any dimension: few joints need much of it to find a gait,
# and that much on each of many joints would drown the signal.
_NOISE_LENGTH = 0.85


class CategoricalHead:
    """Discrete, MultiDiscrete and MultiBinary actions: one softmax for each independent choice."""

    output_scale = 1.0

    def __init__(self, space: spaces.Discrete[Any] | spaces.MultiDiscrete | spaces.MultiBinary):
        self._space = space
        if isinstance(space, spaces.MultiBinary):
            sizes, self._start = np.broadcast_to(2, space.shape), np.zeros((), int)
        else:
            sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            self._start = np.asarray(space.start)
        _check_width(max(sizes.size, sizes.flat[:MAX_OUTPUTS].sum(dtype=float)))
        self.bounds = np.concatenate([[0], np.cumsum(sizes)]).astype(np.int64)
        self.n_outputs = int(self.bounds[-1])

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(argmax_by_group(outputs, self.bounds))

    def noise(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return rng.gumbel(size=(n_rows, self.n_outputs)).astype(np.float32)

    def sample(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        return self.mode(self.logits(outputs) + noise)

    def derivatives(self, outputs: np.ndarray, samples: np.ndarray) -> Derivatives:
        return categorical_derivatives(self.logits(outputs), samples, self.bounds)

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        shaped = samples.reshape(len(samples), *self._space.shape or ())
        return np.asarray(shaped + self._start, self._space.dtype)


class ProbabilityHead(CategoricalHead):
    """For models whose outputs are the probabilities themselves."""

    def logits(self, outputs: np.ndarray) -> np.ndarray:
        return np.asarray(np.log(np.maximum(outputs, np.float32(1e-12))))


class GaussianHead:
    """Box actions. Means are in units where the box is -1..1; every state shares `log_std`."""

    def __init__(self, space: spaces.Box, log_std_init: float | None) -> None:
        self._space = space
        self.n_outputs = int(np.prod(space.shape))
        _check_width(self.n_outputs)
        if log_std_init is None:
            log_std_init = float(np.log(_NOISE_LENGTH / np.sqrt(self.n_outputs)))
        self.log_std_init = log_std_init
        self.log_std = np.full(self.n_outputs, log_std_init, np.float32)
        low, high = space.low.astype(float), space.high.astype(float)
        self.centre, self.half_range = (high + low) / 2, (high - low) / 2

    @property
    def output_scale(self) -> np.ndarray:
        """The unit of `derivatives`."""
        return np.asarray(np.exp(self.log_std))

    def mode(self, outputs: np.ndarray) -> np.ndarray:
        return outputs

    def noise(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        return rng.standard_normal((n_rows, self.n_outputs), np.float32)

    def sample(self, outputs: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Unclipped, so that its probability is the Gaussian's."""
        return np.asarray(outputs + self.output_scale * noise)

    def derivatives(self, outputs: np.ndarray, samples: np.ndarray) -> Derivatives:
        return gaussian_derivatives(outputs, self.log_std, samples)

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        space = self._space
        actions = self.centre + self.half_range * samples.reshape(len(samples), *space.shape)
        if not np.issubdtype(space.dtype, np.floating):
            actions = np.round(actions)
        return np.asarray(np.minimum(np.maximum(actions, space.low), space.high), space.dtype)


def make_head(
    space: spaces.Space[Any], log_std_init: float | None = None
) -> CategoricalHead | GaussianHead:
    if isinstance(space, spaces.Box):
        return GaussianHead(space, log_std_init)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return CategoricalHead(space)
    raise ZooError(f"unsupported action space {space}")


def env_actions(
    head: CategoricalHead | GaussianHead, outputs: np.ndarray, rng: np.random.Generator | None
) -> np.ndarray:
    """The likeliest actions, or sampled ones if there is a generator."""
    if rng is None:
        return head.to_env(head.mode(outputs))
    return head.to_env(head.sample(outputs, head.noise(len(outputs), rng)))


def _check_width(n_outputs: float) -> None:
    if n_outputs > MAX_OUTPUTS:
        raise ZooError(f"the action space needs more than {MAX_OUTPUTS} outputs")
