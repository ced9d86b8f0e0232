"""Any observation as one row of named float32 features."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from zoo.errors import ZooError
from zoo.policies.image_features import GRID, N_PLANE_FEATURES, plane_feature_names, plane_features

MAX_FEATURES = 65_536
_MAX_FLAT_IMAGE = 1024  # smaller grids keep a feature per cell
LARGEST = 1e30  # leaves room for the sum of a pair in float32


class Numbers(NamedTuple):
    origin: np.ndarray | None  # None takes the values as they are


class Categories(NamedTuple):
    sizes: np.ndarray
    starts: np.ndarray


class Image(NamedTuple):
    channel_axis: int | None


class Frames(NamedTuple):
    frame: Any
    n_frames: int
    axis: int


class _Encoder(NamedTuple):
    names: list[str]
    encode: Callable[[np.ndarray], np.ndarray]
    layout: Numbers | Categories | Image | Frames  # the same as data, for the exporters


class FeatureMap:
    """Numbers stay as they are, categories become flags, and images become `image_features`.

    With `n_frames` stacked frames, the features are those of the newest frame, followed by the
    change from each frame to the next, newest first.
    """

    def __init__(self, space: spaces.Space[Any], n_frames: int = 1) -> None:
        parts = dict(space.items()) if isinstance(space, spaces.Dict) else {None: space}
        self._encoders = {
            key: _encoder(part, key or "obs", n_frames) for key, part in parts.items()
        }
        self.names = [name for encoder in self._encoders.values() for name in encoder.names]
        self.layouts = {key: encoder.layout for key, encoder in self._encoders.items()}

    def __len__(self) -> int:
        return len(self.names)

    def __call__(self, observations: Any) -> np.ndarray:
        """A batch of observations to a new (n, n_features) array."""
        if None in self._encoders:
            return self._encoders[None].encode(observations)
        return np.hstack([part.encode(observations[key]) for key, part in self._encoders.items()])


def _encoder(space: spaces.Space[Any], name: str, n_frames: int) -> _Encoder:
    match space:
        case spaces.Discrete():
            return _categories(np.array(space.n), np.array(space.start), name)
        case spaces.MultiDiscrete():
            return _categories(space.nvec, space.start, name)
        case spaces.MultiBinary():
            return _numbers(space.shape, name, None)
        case spaces.Box() if n_frames > 1:
            return _frames(space, name, n_frames)
        case spaces.Box():
            return _box(space, space.shape, name)
    raise ZooError(f"unsupported observation space {space}")


def _box(space: spaces.Box, shape: tuple[int, ...], name: str) -> _Encoder:
    if len(shape) in (2, 3) and np.prod(shape) > _MAX_FLAT_IMAGE and sorted(shape)[-2] >= 2 * GRID:
        return _image(shape, name)
    if np.can_cast(space.dtype, np.float32):
        return _numbers(shape, name, None)
    # float32 cannot tell 1e9 from 1e9 + 1, so such a range is measured from its near end.
    origin = np.zeros(shape)
    if shape == space.shape:
        nearest = np.clip(0, space.low, space.high).astype(float)
        origin = np.where(
            np.abs(nearest) > 1000 * (space.high.astype(float) - space.low), nearest, 0
        )
    return _numbers(shape, name, origin)


def _element_names(shape: tuple[int, ...], name: str) -> list[str]:
    _check_width(np.prod(shape, dtype=float), name)
    return [f"{name}[{','.join(map(str, at))}]" if at else name for at in np.ndindex(shape)]


def _check_width(n_features: float, name: str) -> None:
    if n_features > MAX_FEATURES:
        raise ZooError(f"'{name}' needs {n_features:,.0f} features; the limit is {MAX_FEATURES:,}")


def _numbers(shape: tuple[int, ...], name: str, origin: np.ndarray | None) -> _Encoder:
    names = _element_names(shape, name)
    if origin is None:
        return _Encoder(
            names, lambda batch: batch.reshape(len(batch), -1).astype(np.float32), Numbers(None)
        )

    def encode(batch: np.ndarray) -> np.ndarray:
        shifted = np.minimum(np.maximum(batch - origin, -LARGEST), LARGEST)
        return np.asarray(shifted, np.float32).reshape(len(batch), -1)

    shifts = zip(names, origin.ravel(), strict=True)
    return _Encoder(
        [f"({each} - {by:.17g})" if by else each for each, by in shifts], encode, Numbers(origin)
    )


def _categories(sizes: np.ndarray, starts: np.ndarray, name: str) -> _Encoder:
    _check_width(sizes.sum(dtype=float), name)
    elements = _element_names(sizes.shape, name)
    sizes, starts = sizes.ravel().astype(np.int64), starts.ravel().astype(np.int64)
    names = [
        f"{element}=={value}"
        for element, start, size in zip(elements, starts, sizes, strict=True)
        for value in range(start, start + size)
    ]
    offsets = np.cumsum(sizes) - sizes

    def encode(batch: np.ndarray) -> np.ndarray:
        values = batch.reshape(len(batch), -1).astype(np.int64) - starts
        if ((values < 0) | (values >= sizes)).any():
            raise ZooError(f"'{name}' holds a category outside its space")
        flags = np.zeros((len(batch), len(names)), np.float32)
        flags[np.arange(len(batch))[:, None], values + offsets] = 1
        return flags

    return _Encoder(names, encode, Categories(sizes, starts))


def _image(shape: tuple[int, ...], name: str) -> _Encoder:
    channel_axis = int(np.argmin(shape)) if len(shape) == 3 else None
    n_channels = 1 if channel_axis is None else shape[channel_axis]
    _check_width(n_channels * N_PLANE_FEATURES, name)
    planes = [name] if n_channels == 1 else _element_names((n_channels,), name)

    def encode(batch: np.ndarray) -> np.ndarray:
        if channel_axis is not None:
            batch = np.moveaxis(batch, channel_axis + 1, 1)
        return plane_features(batch.reshape(-1, *batch.shape[-2:])).reshape(len(batch), -1)

    return _Encoder(
        [f"{plane}.{part}" for plane in planes for part in plane_feature_names()],
        encode,
        Image(channel_axis),
    )


def _frames(space: spaces.Box, name: str, n_frames: int) -> _Encoder:
    # VecFrameStack joins frames along the last axis, and SB3 then moves an image's to the front.
    axis = 0 if is_image_space(space) else len(space.shape) - 1
    size, remainder = divmod(space.shape[axis], n_frames)
    if remainder:
        raise ZooError(f"observations of shape {space.shape} are not {n_frames} stacked frames")
    frame = _box(space, (*space.shape[:axis], size, *space.shape[axis + 1 :]), name)
    _check_width(n_frames * len(frame.names), name)
    labels = ["change", *(f"change{age}" for age in range(2, n_frames))]
    windows = [
        (slice(None),) * (axis + 1) + (slice(start, start + size),)
        for start in reversed(range(0, space.shape[axis], size))
    ]

    def encode(batch: np.ndarray) -> np.ndarray:
        features = np.empty((len(batch), n_frames, len(frame.names)), np.float32)
        features[:, 0] = newer = frame.encode(batch[windows[0]])
        for age in range(1, n_frames):
            older = frame.encode(batch[windows[age]])
            np.subtract(newer, older, out=features[:, age])
            newer = older
        return features.reshape(len(batch), -1)

    changes = [f"{label}({each})" for label in labels for each in frame.names]
    return _Encoder(frame.names + changes, encode, Frames(frame.layout, n_frames, axis))
