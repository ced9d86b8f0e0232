"""A value function that is a small network. It serves training alone, and is never exported."""

from collections.abc import Mapping

import numpy as np

from zoo.errors import ZooError
from zoo.learning.batch import Batch
from zoo.maths.network import Network

_WIDTHS = [128, 128]
_RATE, _MINIBATCH = 1e-3, 256
_LEAST_INPUT_SHARE, _OUTPUT_SHARE = 0.01, 0.2  # of a batch, in the running moments
_SHRINKAGE = 3e-4  # for each step
_ROWS_AT_ONCE = 1 << 16
_FEW_STEPS = 24
_FARTHEST = 6.0  # standard deviations


class NetworkCritic:
    """Inputs and output are standardised inside, so no scale of features or rewards matters."""

    def __init__(self, n_features: int, rng: np.random.Generator) -> None:
        self._network = Network([n_features, *_WIDTHS], rng)
        self._inputs = np.zeros((2, n_features))  # means and variances
        self._output, self._n_batches = np.zeros(2), 0  # its mean and spread

    def predict(self, x: np.ndarray) -> np.ndarray:
        mean, spread = self._output
        parts = np.split(x, range(_ROWS_AT_ONCE, len(x), _ROWS_AT_ONCE))
        outputs = np.concatenate([self._network(self._standardized(part)) for part in parts])
        return np.asarray(mean + spread * outputs.astype(float))

    def evaluate(self, batch: Batch, n_new_rows: int) -> tuple[np.ndarray, np.ndarray]:
        """The value of each step's state and of its true successor."""
        self.observe(batch.rows("features")[-n_new_rows:])
        return batch.with_successors(self.predict(batch.every_state()))

    def observe(self, x: np.ndarray) -> None:
        """Take these rows into the inputs' running moments."""
        newest = x.astype(float)
        self._n_batches += 1
        share, (means, variances) = max(1 / self._n_batches, _LEAST_INPUT_SHARE), self._inputs
        means += share * (newest.mean(axis=0) - means)
        variances += share * (((newest - means) ** 2).mean(axis=0) - variances)

    def fit(
        self,
        x: np.ndarray,
        values: np.ndarray,
        errors: np.ndarray,
        n_samples: int,
        rng: np.random.Generator,
        pace: float = 1.0,
        noise: float = 1.0,
    ) -> None:
        """Move the `values` of the rows `x` towards themselves plus `errors`.

        :param pace: Multiplies the learning rate.
        :param noise: How much of the errors is luck, from 0 to 1. It silences weak inputs.
        """
        targets = values + errors
        self._rescale_output(targets)
        if (spread := self._output[1]) > 0:
            minibatches = rng.integers(len(x), size=(-(-n_samples // _MINIBATCH), _MINIBATCH))
            y = ((targets - self._output[0]) / spread).astype(np.float32)
            self._network.fit(self._standardized(x), y, minibatches, pace * _RATE)
            self._network.shrink_inputs(noise * pace * _SHRINKAGE * len(minibatches))
            # The few steps of a small batch cannot lift the level where targets hardly differ.
            is_brief = len(minibatches) < _FEW_STEPS
            if is_brief and abs(lag := np.mean(targets[::16] - self.predict(x[::16]))) > spread / 2:
                self._output[0] += lag

    def clear(self) -> None:
        self._output[:] = self._network.layers[-1][:] = 0

    def state_dict(self) -> dict[str, np.ndarray]:
        own = {"inputs": self._inputs, "output": self._output, "n_batches": self._n_batches}
        copies = {name: np.array(value) for name, value in own.items()}
        return copies | self._network.state_dict()

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        if "parameters" not in state:
            raise ZooError("its critic is a forest, and cannot become a network")
        self._network.load_state_dict(state)
        for name, own in (("inputs", self._inputs), ("output", self._output)):
            if state[name].shape != own.shape or not np.isfinite(state[name]).all():
                raise ZooError("the critic's scales do not fit the features, or hold a NaN")
            own[:] = state[name]
        self._n_batches = max(0, int(state["n_batches"]))

    def _standardized(self, x: np.ndarray) -> np.ndarray:
        means, variances = self._inputs
        scales = np.where(variances > 1e-60, variances, np.inf) ** -0.5
        with np.errstate(over="ignore"):
            standard = (x - means.astype(np.float32)) * scales.astype(np.float32)
        return np.asarray(standard.clip(-_FARTHEST, _FARTHEST, out=standard))

    def _rescale_output(self, targets: np.ndarray) -> None:
        """The last layer makes up for it, so no value changes (van Hasselt et al. 2016)."""
        old_mean, old_spread = self._output
        wanted = np.array([targets.mean(), max(targets.std(), 1e-3 * np.abs(targets).max())])
        self._output += (_OUTPUT_SHARE if old_spread else 1) * (wanted - self._output)
        mean, spread = self._output
        if old_spread and spread:
            last = self._network.layers[-1]
            last *= old_spread / spread
            last[-1] += (old_mean - mean) / spread
