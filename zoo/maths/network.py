"""A small network for regression, in NumPy: it shares no threads or global state with torch."""

from collections.abc import Mapping
from itertools import pairwise

import numpy as np

from zoo.errors import ZooError
from zoo.kernels import kernel

_ROWS_IN_CACHE = 512
_MOMENTUM, _SQUARES_MEMORY = 0.9, 0.99


class Network:
    """Layers of ReLUs and one output, which starts at 0. Adam lowers its squared error."""

    def __init__(self, widths: list[int], rng: np.random.Generator) -> None:
        self._shapes = [(n_inputs + 1, width) for n_inputs, width in pairwise([*widths, 1])]
        size = sum(rows * columns for rows, columns in self._shapes)
        self._parameters, self._moments = np.zeros(size, np.float32), np.zeros((2, size), "f4")
        self._n_steps = 0
        for layer in self.layers[:-1]:
            layer[:-1] = rng.standard_normal(layer[:-1].shape) / np.sqrt(len(layer) - 1)

    @property
    def layers(self) -> list[np.ndarray]:
        """Views of each layer's weights, with its biases as a last row."""
        return self._as_layers(self._parameters)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        layers, starts = self.layers, range(0, max(1, len(x)), _ROWS_IN_CACHE)
        parts = [_activations(layers, x[first : first + _ROWS_IN_CACHE])[-1] for first in starts]
        return np.concatenate(parts)[:, 0]

    def fit(self, x: np.ndarray, y: np.ndarray, minibatches: np.ndarray, rate: float) -> None:
        """A step for each row of `minibatches`, which holds indices of `x`."""
        gradient = np.empty_like(self._parameters)
        layers, gradients = self.layers, self._as_layers(gradient)
        for rows in minibatches:
            *inputs, output = _activations(layers, x.take(rows, axis=0))
            slopes = (output - y[rows, None]) / np.float32(len(rows))
            for depth in reversed(range(len(layers))):
                np.dot(inputs[depth].T, slopes, out=gradients[depth][:-1])
                _sum_rows(slopes, gradients[depth][-1])
                if depth:
                    slopes = np.dot(slopes, layers[depth][:-1].T)
                    _keep_where_active(slopes, inputs[depth])
            self._n_steps += 1
            unbiased = np.sqrt(1 - _SQUARES_MEMORY**self._n_steps) / (1 - _MOMENTUM**self._n_steps)
            _adam(self._parameters, gradient, *self._moments, np.float32(rate * unbiased))

    def shrink_inputs(self, amount: float) -> None:
        """Shorten each input's weights by so much, which silences those that only fit noise."""
        weights = self.layers[0][:-1]
        lengths = np.linalg.norm(weights, axis=1, keepdims=True)
        weights *= 1 - amount / np.maximum(lengths, amount)

    def state_dict(self) -> dict[str, np.ndarray]:
        arrays = {"parameters": self._parameters.copy(), "moments": self._moments.copy()}
        return arrays | {"n_steps": np.array(self._n_steps)}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        for name, own in (("parameters", self._parameters), ("moments", self._moments)):
            if state[name].shape != own.shape or not np.isfinite(state[name]).all():
                raise ZooError("the critic's network does not fit the features, or holds a NaN")
            own[:] = state[name]
        self._n_steps = max(0, int(state["n_steps"]))

    def _as_layers(self, flat: np.ndarray) -> list[np.ndarray]:
        parts = np.split(flat, np.cumsum(np.prod(self._shapes, axis=1))[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, self._shapes, strict=True)]


def _activations(layers: list[np.ndarray], x: np.ndarray) -> list[np.ndarray]:
    found = [x]
    for layer in layers[:-1]:
        found.append(found[-1] @ layer[:-1])
        _add_and_rectify(found[-1], layer[-1])
    return [*found, found[-1] @ layers[-1][:-1] + layers[-1][-1]]


@kernel
def _add_and_rectify(sums: np.ndarray, biases: np.ndarray) -> None:
    for row in range(len(sums)):
        for unit in range(len(biases)):
            total = sums[row, unit] + biases[unit]
            sums[row, unit] = total if total > 0 else np.float32(0)


@kernel
def _keep_where_active(slopes: np.ndarray, activations: np.ndarray) -> None:
    for row in range(len(slopes)):
        for unit in range(slopes.shape[1]):
            slopes[row, unit] *= np.float32(activations[row, unit] > 0)


@kernel
def _sum_rows(values: np.ndarray, totals: np.ndarray) -> None:
    totals[:] = 0
    for row in range(len(values)):
        for unit in range(len(totals)):
            totals[unit] += values[row, unit]


@kernel
def _adam(
    parameters: np.ndarray,
    gradient: np.ndarray,
    means: np.ndarray,
    squares: np.ndarray,
    rate: np.float32,
) -> None:
    tiny = np.float32(1e-15)  # a dead unit's moments would decay to subnormals, which are slow
    for index in range(len(parameters)):
        slope = gradient[index] + tiny
        means[index] += np.float32(1 - _MOMENTUM) * (slope - means[index])
        squares[index] += np.float32(1 - _SQUARES_MEMORY) * (slope * slope - squares[index])
        parameters[index] -= rate * means[index] / (np.sqrt(squares[index]) + np.float32(1e-8))
