"""The named feature maps of linear policies. Each takes rows whose bounded values are in -1..1."""

import math
from collections.abc import Sequence
from itertools import combinations_with_replacement
from typing import Literal

import numpy as np

from zoo.errors import ZooError

BasisName = Literal["identity", "polynomial", "joint_angle", "rbf"]
MAX_WEIGHTS = 2048  # the search keeps a full covariance over them


class Polynomial:
    """Every product of up to `degree` inputs, after (cos, sin) pairs become signed angles / pi."""

    def __init__(
        self, n_inputs: int, degree: int, bias: bool, angles: Sequence[Sequence[int]] = ()
    ) -> None:
        paired = [index for pair in angles for index in pair]
        if len(set(paired)) < len(paired) or not all(0 <= each < n_inputs for each in paired):
            raise ZooError(f"angle_pairs must name distinct features below {n_inputs}")
        self.cosines, self.sines = np.array(angles, int).reshape(-1, 2).T
        self.others = np.delete(np.arange(n_inputs), paired)
        one = n_inputs - len(angles)  # the place of a constant 1, which pads the shorter products
        _check_size(math.comb(one + degree, degree))
        products = np.array(list(combinations_with_replacement(range(one + 1), degree)))
        self.factors = products if bias else products[:-1]

    def __len__(self) -> int:
        return len(self.factors)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        angles = np.arctan2(x[:, self.sines], x[:, self.cosines]) / np.pi
        terms = np.concatenate([angles, x[:, self.others], np.ones((len(x), 1))], axis=1)
        return np.asarray(terms[:, self.factors].prod(axis=2))


class RadialBasis:
    """Gaussians on a grid over -1..1, half a cell wide, and scaled so that they sum to 1."""

    def __init__(self, n_inputs: int, n_centres: int) -> None:
        _check_size(n_centres ** min(n_inputs, 64))
        axes = np.meshgrid(*[np.linspace(-1, 1, n_centres)] * n_inputs, indexing="ij")
        self.centres = np.stack(axes, axis=-1).reshape(-1, n_inputs)
        self.sharpness = (n_centres - 1) ** 2 / 2

    def __len__(self) -> int:
        return len(self.centres)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        distances = ((x[:, None] - self.centres) ** 2).sum(axis=2)
        bumps = np.exp(-self.sharpness * (distances - distances.min(axis=1, keepdims=True)))
        return np.asarray(bumps / bumps.sum(axis=1, keepdims=True))


def make_basis(
    name: BasisName,
    n_inputs: int,
    degree: int,
    bias: bool,
    angle_pairs: Sequence[Sequence[int]],
    n_centres: int,
) -> Polynomial | RadialBasis:
    if name == "rbf":
        return RadialBasis(n_inputs, n_centres)
    angles = angle_pairs if name == "joint_angle" else ()
    return Polynomial(n_inputs, 1 if name == "identity" else degree, bias, angles)


def _check_size(n_features: int) -> None:
    if n_features > MAX_WEIGHTS:
        raise ZooError(f"that feature_map gives more than {MAX_WEIGHTS:,} features here")
