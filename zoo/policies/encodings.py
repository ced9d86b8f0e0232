"""How one frame of one part of an observation becomes features.

Each encoding is plain data, with its one formula written against `Ops`. NumPy runs the formula to
play, torch runs it to export a graph, and generated source reads the same data as tables.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from zoo.policies.image_features import N_PLANE_FEATURES, plane_feature_names, plane_features

LARGEST = 1e30  # leaves room for the sum of a pair in float32
_GAIN_WORTH_AN_ORIGIN = 1.02
_FAR_FROM_ZERO = 2.0**16


class Ops:
    """The few operations that NumPy and torch spell differently."""

    def constant(self, array: np.ndarray) -> Any:
        return array

    def cast(self, array: Any, dtype: type) -> Any:
        return array.astype(dtype)

    def is_whole(self, array: Any) -> bool:
        return bool(array.dtype.kind in "iu")

    def clip(self, array: Any, limit: float) -> Any:
        return np.minimum(np.maximum(array, -limit), limit)

    def join(self, arrays: list[Any]) -> Any:
        return np.concatenate(arrays, axis=1)

    def describe_planes(self, batch: Any, channel_axis: int | None) -> Any:
        if channel_axis is not None:
            batch = np.moveaxis(batch, channel_axis + 1, 1)
        return plane_features(batch.reshape(-1, *batch.shape[-2:])).reshape(len(batch), -1)

    def require(self, is_true: Any) -> bool:
        return bool(is_true.all())


@dataclass
class Numbers:
    """Each value, less its `origin`. Values that float32 holds exactly have none."""

    shape: tuple[int, ...]
    origin: np.ndarray | None  # flat; int64 for whole numbers, which float64 would round too

    def __len__(self) -> int:
        return int(np.prod(self.shape))

    def names(self, name: str) -> list[str]:
        names = element_names(self.shape, name)
        if self.origin is None:
            return names
        shifts = zip(names, self.origin.tolist(), strict=True)
        return [f"({each} - {str(by).removesuffix('.0')})" if by else each for each, by in shifts]

    def __call__(self, frame: Any, ops: Ops, dtype: type) -> Any:
        rows = frame.reshape(frame.shape[0], -1)
        if self.origin is None:
            return ops.cast(rows, dtype)
        if self.origin.dtype == np.int64 and ops.is_whole(rows):
            return ops.cast(ops.cast(rows, np.int64) - ops.constant(self.origin), np.float64)
        return ops.clip(ops.cast(rows, np.float64) - ops.constant(self.origin), LARGEST)

    def choose_origin(self, frames: np.ndarray) -> None:
        """Move each origin to a value that was seen, if float32 then tells more values apart."""
        assert self.origin is not None
        ordered = np.sort(frames.reshape(len(frames), -1).astype(self.origin.dtype), axis=0)
        rounding = np.abs(ordered[1:]) * (2.0**-48 if ordered.dtype.kind == "f" else 0)
        is_step = ordered[1:] - ordered[:-1] > rounding

        def n_distinct(origin: np.ndarray) -> np.ndarray:
            values = Numbers(self.shape, origin)(ordered, Ops(), np.float32).astype(np.float32)
            return np.asarray(1 + (is_step & (values[1:] > values[:-1])).sum(axis=0))

        for quarter in (2, 1, 3):
            candidate = ordered[len(ordered) * quarter // 4]
            is_better = n_distinct(candidate) > _GAIN_WORTH_AN_ORIGIN * n_distinct(self.origin)
            # One that has hardly moved yet may do so later, in steps that float32 would lose.
            distance = np.abs(candidate - self.origin)
            is_better |= (distance > _FAR_FROM_ZERO) & (ordered[-1] - ordered[0] < distance / 1000)
            self.origin = np.where(is_better, candidate, self.origin)


@dataclass
class Codes(Numbers):
    """Each category as its own number, where a flag for each would be too many."""

    starts: np.ndarray  # flat, as are the sizes
    sizes: np.ndarray

    def __call__(self, frame: Any, ops: Ops, dtype: type) -> Any:
        rows = frame.reshape(frame.shape[0], -1)
        places = ops.cast(rows, np.int64) - ops.constant(self.starts)
        if not ops.require((places >= 0) & (places < ops.constant(self.sizes))):
            raise LookupError
        return ops.cast(rows, dtype)


@dataclass
class Flags:
    """A 0 or 1 for each category: whether element `sources[k]` equals `values[k]`."""

    shape: tuple[int, ...]
    sources: np.ndarray
    values: np.ndarray

    @classmethod
    def of(cls, sizes: np.ndarray, starts: np.ndarray) -> Flags:
        ranges = map(
            np.arange, starts.ravel().tolist(), (starts + sizes.astype(int)).flat, strict=True
        )
        sources = np.arange(sizes.size).repeat(sizes.ravel().astype(np.int64))
        return cls(sizes.shape, sources, np.concatenate(list(ranges), dtype=np.int64))

    def __len__(self) -> int:
        return len(self.values)

    def names(self, name: str) -> list[str]:
        elements = element_names(self.shape, name)
        return [f"{elements[at]}=={x}" for at, x in zip(self.sources, self.values, strict=True)]

    def __call__(self, frame: Any, ops: Ops, dtype: type) -> Any:
        rows = ops.cast(frame.reshape(frame.shape[0], -1), np.int64)
        flags = rows[:, ops.constant(self.sources)] == ops.constant(self.values)
        if not ops.require(flags.sum(1) == rows.shape[1]):
            raise LookupError
        return ops.cast(flags, dtype)


@dataclass
class Picture:
    """`image_features` of each channel."""

    shape: tuple[int, ...]

    @property
    def channel_axis(self) -> int | None:
        return int(np.argmin(self.shape)) if len(self.shape) == 3 else None

    def __len__(self) -> int:
        return N_PLANE_FEATURES * (min(self.shape) if len(self.shape) == 3 else 1)

    def names(self, name: str) -> list[str]:
        n_channels = len(self) // N_PLANE_FEATURES
        planes = [name] if n_channels == 1 else element_names((n_channels,), name)
        return [f"{plane}.{part}" for plane in planes for part in plane_feature_names()]

    def __call__(self, frame: Any, ops: Ops, dtype: type) -> Any:
        return ops.describe_planes(frame, self.channel_axis)


type Encoding = Numbers | Flags | Picture


def element_names(shape: tuple[int, ...], name: str) -> list[str]:
    return [f"{name}[{','.join(map(str, at))}]" if at else name for at in np.ndindex(shape)]
