"""A head turns a model's outputs into an action distribution, and its samples into env actions."""

import math
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from scipy.special import softmax

from zoo.errors import ZooError
from zoo.maths.distributions import (
    Derivatives,
    argmax_by_group,
    categorical_derivatives,
    gaussian_derivatives,
)
from zoo.spaces import (
    PLAIN_SPACES,
    Key,
    MaskLayout,
    Space,
    choice_sizes,
    one_per_env,
    parts_of,
    split,
)

MAX_OUTPUTS = 4096
# The default noise has this length in any dimension: few joints need much of it to find a gait,
# and that much on each of many joints would drown the signal.
_NOISE_LENGTH = 0.85
type Masks = np.ndarray | None


class ActionPart(NamedTuple):
    """A plain space within the action: its values are `offset + scale * samples[:, columns]`."""

    space: Any
    columns: slice
    offset: np.ndarray
    scale: np.ndarray | None  # None for choices


class Head:
    """Outputs are `n_logits` logits, a softmax for each independent choice, and then `n_means`
    Gaussian means in units where the box is -1..1. A sample is the choices, and then the numbers.

    :param log_std_init: Of the Gaussians, which every state shares; None suits their number.
    :param outputs_probabilities: The model gives probabilities, not logits.
    """

    def __init__(
        self, space: Space, log_std_init: float | None = None, outputs_probabilities: bool = False
    ) -> None:
        self.space, self.outputs_probabilities = space, outputs_probabilities
        parts = parts_of(space)
        _check_parts(parts)
        self.masks = MaskLayout(space)
        self.bounds, self.n_logits = self.masks.bounds, self.masks.width
        self.n_choices = len(self.bounds) - 1
        self.parts: dict[Key, ActionPart] = {}
        next_column = {False: 0, True: self.n_choices}
        for key, part in parts.items():
            is_box = isinstance(part, spaces.Box)
            first = next_column[is_box]
            next_column[is_box] += int(np.prod(part.shape))
            self.parts[key] = _action_part(part, slice(first, next_column[is_box]))
        self.n_means = next_column[True] - self.n_choices
        self.n_outputs = self.n_logits + self.n_means
        if log_std_init is None:
            log_std_init = float(np.log(_NOISE_LENGTH / np.sqrt(max(1, self.n_means))))
        self.log_std_init = log_std_init
        self.log_std = np.full(self.n_means, log_std_init, np.float32)

    @property
    def output_scale(self) -> np.ndarray:
        """The unit of `derivatives`."""
        return np.concatenate([np.ones(self.n_logits, np.float32), np.exp(self.log_std)])

    def logits(self, outputs: np.ndarray, masks: Masks = None) -> np.ndarray:
        logits = outputs[:, : self.n_logits]
        if self.outputs_probabilities:
            logits = np.log(np.maximum(logits, np.float32(1e-12)))
        return np.ascontiguousarray(logits if masks is None else np.where(masks, logits, -np.inf))

    def means(self, outputs: np.ndarray) -> np.ndarray:
        return outputs[:, self.n_logits :]

    def noise(self, n_rows: int, rng: np.random.Generator) -> np.ndarray:
        if not self.n_logits:
            return rng.standard_normal((n_rows, self.n_means), np.float32)
        gumbel = rng.gumbel(size=(n_rows, self.n_logits)).astype(np.float32)
        if not self.n_means:
            return gumbel
        return np.hstack([gumbel, rng.standard_normal((n_rows, self.n_means), np.float32)])

    def sample(
        self, outputs: np.ndarray, noise: np.ndarray | None, masks: Masks = None
    ) -> np.ndarray:
        """The likeliest one if there is no noise. Numbers are unclipped, as the Gaussian's are."""
        if self.n_means:
            numbers = self.means(outputs)
            if noise is not None:
                numbers = numbers + np.exp(self.log_std) * self.means(noise)
            if not self.n_logits:
                return numbers
        logits = self.logits(outputs, masks)
        if noise is not None:
            logits = logits + noise[:, : self.n_logits]
        choices: np.ndarray = argmax_by_group(logits, self.bounds)
        return np.hstack([choices, numbers], dtype=numbers.dtype) if self.n_means else choices

    def derivatives(
        self, outputs: np.ndarray, samples: np.ndarray, masks: Masks = None
    ) -> Derivatives:
        if not self.n_logits:
            return gaussian_derivatives(outputs, self.log_std, samples)
        choices = np.ascontiguousarray(samples[:, : self.n_choices], np.int64)
        discrete = categorical_derivatives(self.logits(outputs, masks), choices, self.bounds)
        if not self.n_means:
            return discrete
        means = self.means(outputs)
        numeric = gaussian_derivatives(means, self.log_std, samples[:, self.n_choices :])
        return Derivatives(
            discrete.log_prob + numeric.log_prob,
            discrete.entropy + numeric.entropy,
            np.hstack([discrete.score, numeric.score]),
            np.hstack([discrete.entropy_gradient, numeric.entropy_gradient]),
            np.hstack([np.asarray(discrete.fisher), np.ones_like(means)]),
        )

    def probabilities(self, outputs: np.ndarray, masks: Masks = None) -> np.ndarray:
        """Of each option of each choice, laid out as a mask is."""
        if not self.n_logits:
            raise ZooError("Box actions have a density, not probabilities")
        groups = np.split(self.logits(outputs, masks), self.bounds[1:-1], axis=1)
        return np.hstack([softmax(group, axis=1) for group in groups])

    def preferences(self, outputs: np.ndarray, masks: Masks = None) -> np.ndarray:
        """Without what changes nothing: illegal options, and what a choice's logits all share."""
        outputs = np.array(outputs)
        for first, stop in pairwise(self.bounds):
            group = outputs[..., first:stop]
            if masks is None:
                group -= group.mean(axis=-1, keepdims=True)
            else:
                group -= group.mean(axis=-1, keepdims=True, where=masks[:, first:stop])
                group *= masks[:, first:stop]
        return outputs

    def agreement(self, one: np.ndarray, other: np.ndarray) -> np.ndarray:
        """For each row of samples: the same choices, and numbers within a tenth of their range."""
        distances = np.abs(one.clip(-1, 1) - other.clip(-1, 1))[:, self.n_choices :]
        is_same = (one == other)[:, : self.n_choices].all(axis=1)
        return np.asarray(is_same & (distances < 0.2).all(axis=1))

    def to_env(self, samples: np.ndarray) -> np.ndarray:
        batches = {}
        for key, (space, columns, offset, scale) in self.parts.items():
            values = samples[:, columns].reshape(len(samples), *space.shape)
            if scale is None:
                values = values + offset
            else:
                values = offset + scale * values
                values = values if space.dtype.kind == "f" else np.round(values)
                values = np.minimum(np.maximum(values, space.low), space.high)
            batches[key] = np.asarray(values, space.dtype)
        return one_per_env(self.space, batches)

    def from_env(self, actions: np.ndarray) -> np.ndarray:
        """Undo `to_env`."""
        samples = np.empty((len(actions), self.n_choices + self.n_means))
        for key, (_, columns, offset, scale) in self.parts.items():
            part = actions if key is None else [split(each, self.parts)[key] for each in actions]
            values = np.reshape(part, (len(actions), -1)) - np.ravel(offset)
            samples[:, columns] = (
                values if scale is None else values / np.where(scale, scale, 1).ravel()
            )
        return samples

    def actions(
        self, outputs: np.ndarray, rng: np.random.Generator | None, masks: Masks = None
    ) -> np.ndarray:
        """The likeliest env actions, or sampled ones if there is a generator."""
        noise = None if rng is None else self.noise(len(outputs), rng)
        return self.to_env(self.sample(outputs, noise, masks))

    def random_actions(self, n_rows: int, rng: np.random.Generator, masks: Masks) -> np.ndarray:
        """Uniform over the legal ones."""
        outputs = rng.random((n_rows, self.n_outputs), np.float32)
        self.means(outputs)[:] = 2 * self.means(outputs) - 1
        return self.actions(outputs, None, masks)


def _action_part(space: Any, columns: slice) -> ActionPart:
    if isinstance(space, spaces.Box):
        low, high = space.low.astype(float), space.high.astype(float)
        return ActionPart(space, columns, (high + low) / 2, (high - low) / 2)
    start = np.broadcast_to(getattr(space, "start", 0), space.shape)
    return ActionPart(space, columns, start.astype(np.int64), None)


def _check_parts(parts: dict[Key, Any]) -> None:
    n_outputs = 0.0
    for part in parts.values():
        if not isinstance(part, PLAIN_SPACES):
            raise ZooError(f"unsupported action space {part}")
        if isinstance(part, spaces.Box) and not part.is_bounded():
            raise ZooError(f"Box actions need finite bounds, and {part} has none")
        sizes = choice_sizes(part)[:MAX_OUTPUTS]
        n_outputs += max(math.prod(part.shape or ()), sizes.sum(dtype=float))
    if not 0 < n_outputs <= MAX_OUTPUTS:
        raise ZooError(f"the action space needs {n_outputs:,.0f} outputs; 1 to {MAX_OUTPUTS} fit")
