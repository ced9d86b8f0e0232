"""Any observation as one row of named features."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from zoo.errors import ZooError
from zoo.policies.encodings import Codes, Encoding, Flags, Numbers, Ops, Picture, element_names
from zoo.policies.image_features import GRID
from zoo.spaces import Key, Space, parts_of
from zoo.trees.tables import Code

MAX_FEATURES = 65_536
MAX_CATEGORIES = 1 << 22
_LARGEST_EXACT = 1 << 24  # in float32
type Images = bool | Collection[str] | None
_NUMPY = Ops()


@dataclass
class Part:
    """The newest frame's features, then the change from each frame to the next, newest first."""

    name: str
    encoding: Encoding
    windows: list[tuple[slice, ...]]  # where each frame is in a batch, newest first

    def __len__(self) -> int:
        return len(self.encoding) * len(self.windows)

    def with_changes(self, names: list[str]) -> list[str]:
        labels = ["change", *(f"change{age}" for age in range(2, len(self.windows)))]
        changes = labels[: len(self.windows) - 1]
        return names + [f"{label}({each})" for label in changes for each in names]


class FeatureMap:
    """Numbers stay as they are, categories become flags, and images become `image_features`.

    :param n_frames: How many frames are stacked in an observation.
    :param images: Whether Boxes of two or three axes are images, or the keys of those that are.
        None goes by their type and bounds.
    :param exact_changes: Take the change between frames before rounding them to float32.
    :param most_flags: A category with more values than this stays one number, a code.
    """

    def __init__(
        self,
        space: Space,
        n_frames: int = 1,
        images: Images = None,
        exact_changes: bool = True,
        most_flags: int | None = None,
    ) -> None:
        self.n_frames, self.exact_changes = n_frames, exact_changes
        self.parts = {
            key: _part(part, key, n_frames, images, most_flags)
            for key, part in parts_of(space).items()
        }
        self.is_settled = not self._with_origins()  # until then, `settle` may move the origins

    def __len__(self) -> int:
        return sum(map(len, self.parts.values()))

    def __call__(self, observations: Any, dtype: type = np.float32, ops: Ops = _NUMPY) -> Any:
        """A batch of observations to a new (n, n_features) array."""
        columns = []
        for key, part in self.parts.items():
            batch = observations if key is None else observations[key]
            try:
                frames = [part.encoding(batch[window], ops, dtype) for window in part.windows]
            except LookupError:
                raise ZooError(f"'{part.name}' holds a category outside its space") from None
            if not self.exact_changes:
                frames = [ops.cast(frame, np.float32) for frame in frames]
            columns += [frames[0], *(newer - older for newer, older in pairwise(frames))]
        rows = columns[0] if len(columns) == 1 else ops.join(columns)
        return rows if rows.dtype == dtype else ops.cast(rows, dtype)

    @property
    def names(self) -> list[str]:
        parts = self.parts.values()
        return [
            name for part in parts for name in part.with_changes(part.encoding.names(part.name))
        ]

    @cached_property
    def categories(self) -> dict[str, tuple[np.ndarray, np.ndarray]]:
        """For each element that is a category: the indices of its flags, and their values."""
        found, first = {}, 0
        for part in self.parts.values():
            if isinstance(flags := part.encoding, Flags):
                for source, name in enumerate(element_names(flags.shape, part.name)):
                    own = np.flatnonzero(flags.sources == source)
                    found[name] = (first + own, flags.values[own])
            first += len(part)
        return found

    @property
    def codes(self) -> list[Code]:
        found, first = list[Code](), 0
        for part in self.parts.values():
            if isinstance(codes := part.encoding, Codes):
                ranges = zip(codes.starts.tolist(), codes.sizes.tolist(), strict=True)
                found += [Code(feature, *each) for feature, each in enumerate(ranges, first)]
            first += len(part)
        return found

    @cached_property
    def numeric(self) -> np.ndarray:
        """The indices of the features that are no category's flags."""
        flags = [int(flag) for own, _ in self.categories.values() for flag in own]
        return np.delete(np.arange(len(self)), flags)

    def settle(self, observations: Any) -> None:
        """Choose the origins from a first batch. Nothing may have been fitted to features yet."""
        for key, numbers in self._with_origins().items():
            batch = observations if key is None else observations[key]
            numbers.choose_origin(batch[self.parts[key].windows[0]])
        self.is_settled = True

    def state_dict(self) -> dict[str, np.ndarray]:
        origins = self._with_origins() if self.is_settled else {}
        return {f"origin {key or ''}": np.array(each.origin) for key, each in origins.items()}

    def load_state_dict(self, state: Mapping[str, np.ndarray]) -> None:
        for key, numbers in self._with_origins().items():
            if (origin := state.get(f"origin {key or ''}")) is not None:
                if origin.shape != (len(numbers),) or not np.isfinite(origin).all():
                    raise ZooError("the features' origins do not fit the observations")
                numbers.origin = origin.astype(np.asarray(numbers.origin).dtype)
                self.is_settled = True

    def _with_origins(self) -> dict[Key, Numbers]:
        return {
            key: part.encoding
            for key, part in self.parts.items()
            if isinstance(part.encoding, Numbers) and part.encoding.origin is not None
        }


def frame_shape(space: spaces.Box, n_frames: int) -> tuple[tuple[int, ...], int]:
    """The shape of one frame, and the axis along which they are stacked."""
    if n_frames == 1:
        return space.shape, 0
    # VecFrameStack joins frames along the last axis, and SB3 then moves an image's to the front.
    axis = 0 if is_image_space(space) else len(space.shape) - 1
    size, remainder = divmod(space.shape[axis], n_frames)
    if remainder:
        raise ZooError(f"observations of shape {space.shape} are not {n_frames} stacked frames")
    return (*space.shape[:axis], size, *space.shape[axis + 1 :]), axis


def looks_like_an_image(space: spaces.Box, shape: tuple[int, ...]) -> bool:
    """Reducing a table would lose what is in it, so a doubtful case is no image."""
    if len(shape) not in (2, 3) or space.low.any():
        return False
    *channels, side, _ = sorted(shape)
    if space.dtype == np.uint8 and (space.high == 255).all():
        return side >= 32 and channels[0] <= 16 if channels else side >= 64
    is_scaled = any((space.high == top).all() for top in (1, 255))
    is_float = np.issubdtype(space.dtype, np.floating)
    return is_float and is_scaled and side >= 64 and channels in ([1], [3], [4])


def _part(space: Space, key: Key, n_frames: int, images: Images, most_flags: int | None) -> Part:
    # A Tuple's parts have numbers for names.
    name = "obs" if key is None else re.sub(r"^(\d+)(?=/|$)", r"obs[\1]", key)
    windows: list[tuple[slice, ...]] = [(slice(None),)]
    encoding: Encoding
    match space:
        case spaces.Discrete() | spaces.MultiDiscrete():
            sizes = np.asarray(space.n if isinstance(space, spaces.Discrete) else space.nvec)
            encoding = _categories(sizes, np.asarray(space.start), most_flags, name)
        case spaces.MultiBinary():
            encoding = Numbers(space.shape, None)
        case spaces.Box():
            shape, axis = frame_shape(space, n_frames)
            encoding = _box(space, shape, key, images)
            if n_frames > 1:
                windows = [
                    (slice(None),) * (axis + 1) + (slice(start, start + shape[axis]),)
                    for start in reversed(range(0, space.shape[axis], shape[axis]))
                ]
        case _:
            raise ZooError(f"unsupported observation space {space}")
    part = Part(name, encoding, windows)
    _check_width(len(part), name)
    return part


def _categories(
    sizes: np.ndarray, starts: np.ndarray, most_flags: int | None, name: str
) -> Flags | Codes:
    total = sizes.sum(dtype=float)
    is_exact = np.abs(starts, dtype=float).max() + MAX_CATEGORIES < _LARGEST_EXACT
    if most_flags is None or sizes.max() <= most_flags or not is_exact:
        _check_width(total, name)
        return Flags.of(sizes, starts)
    if total > MAX_CATEGORIES:
        raise ZooError(f"'{name}' has {total:,.0f} categories; the limit is {MAX_CATEGORIES:,}")
    return Codes(sizes.shape, None, *(each.ravel().astype(np.int64) for each in (starts, sizes)))


def _box(space: spaces.Box, shape: tuple[int, ...], key: Key, images: Images) -> Numbers | Picture:
    can_be_one = len(shape) in (2, 3) and sorted(shape)[-2] >= 2 * GRID
    if images is None or isinstance(images, bool):
        is_image = looks_like_an_image(space, shape) if images is None else images
    else:
        is_image = key in images
    if is_image and can_be_one:
        return Picture(shape)
    if np.can_cast(space.dtype, np.float32):
        return Numbers(shape, None)
    # float32 cannot tell 1e9 from 1e9 + 1, so such a range is measured from its near end.
    origin = np.zeros(shape, np.int64 if np.issubdtype(space.dtype, np.integer) else float)
    if shape == space.shape:
        nearest = np.clip(0, space.low, space.high)
        is_far = np.abs(nearest) > 1000 * (space.high.astype(float) - space.low)
        origin[...] = np.where(is_far, nearest, 0)
    return Numbers(shape, origin.ravel())


def _check_width(n_features: float, name: str) -> None:
    if n_features > MAX_FEATURES:
        raise ZooError(
            f"'{name}' needs {n_features:,.0f} features; the limit is {MAX_FEATURES:,}. "
            "If it is a picture, set policy_kwargs: {images: true}"
        )


def packed_dtype(space: Space, dtype_of: Any = lambda part: part.dtype) -> np.dtype[Any]:
    """One record holds an observation, with a field for each part of a Dict."""
    parts = parts_of(space)
    if None in parts:
        return np.dtype(dtype_of(space))
    return np.dtype([(key, dtype_of(part), part.shape) for key, part in parts.items()])


def pack(observations: Any, dtype: np.dtype[Any]) -> np.ndarray:
    """A batch as one new array of `packed_dtype`."""
    if not dtype.names:
        return np.array(observations, dtype)
    packed = np.empty(len(observations[dtype.names[0]]), dtype)
    for key in dtype.names:
        packed[key] = observations[key]
    return packed
