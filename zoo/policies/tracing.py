"""Our NumPy policies in torch's operations, which is what the ONNX exporter can trace."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.policies.bases import Polynomial, RadialBasis
from zoo.policies.encodings import Ops
from zoo.policies.heads import Head
from zoo.policies.image_features import BANDS, GRID, NOTHING
from zoo.spaces import Key
from zoo.trees.forest import Forest


def constant(array: Any, dtype: torch.dtype | None = None) -> Tensor:
    return torch.tensor(np.array(array), dtype=dtype)


class _TorchOps(Ops):
    def constant(self, array: np.ndarray) -> Tensor:
        return constant(array)

    def cast(self, array: Tensor, dtype: type) -> Tensor:
        return array.to(getattr(torch, np.dtype(dtype).name))

    def is_whole(self, array: Tensor) -> bool:
        return not array.dtype.is_floating_point

    def clip(self, array: Tensor, limit: float) -> Tensor:
        return array.clamp(-limit, limit)

    def join(self, arrays: list[Tensor]) -> Tensor:
        return torch.cat(arrays, 1)

    def describe_planes(self, batch: Tensor, channel_axis: int | None) -> Tensor:
        is_flat = channel_axis is None
        return _describe(batch[:, None] if is_flat else batch.movedim((channel_axis or 0) + 1, 1))

    def require(self, is_true: Tensor) -> bool:
        return True  # a graph cannot raise, so the exporter checks its inputs apart


TORCH = _TorchOps()


def _describe(planes: Tensor) -> Tensor:
    """`image_features.plane_features` of (n, channels, height, width)."""
    planes, (height, width) = planes.float(), planes.shape[2:]

    def members(size: int, spans: np.ndarray) -> Tensor:
        starts, stops = (spans * size // GRID).T
        return constant(
            (starts <= np.arange(size)[:, None]) & (np.arange(size)[:, None] < stops), torch.float64
        )

    cells = np.column_stack([np.arange(GRID), np.arange(GRID) + 1])
    down, across = members(height, cells), members(width, cells)
    brightness = down.T @ planes.double() @ across / (down.sum(0)[:, None] * across.sum(0))
    contrast = (planes.amax((2, 3), keepdim=True) - planes.amin((2, 3), keepdim=True)) / 8
    row_means = (planes.double().sum(3, keepdim=True) / width).float()
    foreground = ((planes - row_means).abs() > contrast).float()
    extents = []
    for lines, size in ((foreground, width), (foreground.transpose(2, 3), height)):
        is_hit = lines @ members(size, BANDS).float() > 0
        places = torch.arange(lines.shape[2], dtype=torch.float32)[:, None]
        first, last = (
            torch.where(is_hit, places, 1e9).amin(2),
            torch.where(is_hit, places, float(NOTHING)).amax(2),
        )
        extents += [torch.where(last < 0, float(NOTHING), first), last]
    return torch.cat(
        [brightness.float().flatten(2), torch.stack(extents, 3).flatten(2)], 2
    ).flatten(1)


def forest_outputs(forest: Forest, x: Tensor) -> Tensor:
    outputs = constant(forest.bias) + 0 * x[:, :1].double()
    if forest.slopes.size:
        inside = x.maximum(constant(forest.limits[0])).minimum(constant(forest.limits[1]))
        outputs = outputs + inside.double() @ constant(forest.slopes.T)
    if len(tables := forest.tables):
        rows = x.index_select(1, constant(tables.features)).long() + constant(tables.offsets)
        looked_up = torch.nn.functional.embedding(rows, constant(tables.values))
        outputs = outputs + looked_up.sum(1).double()
    if len(forest):
        columns = forest.columns.ravel()
        first, second = (
            x.index_select(1, constant(columns[name], torch.int64)) for name in ("first", "second")
        )
        passes = first + constant(columns["weight"]) * second > constant(forest.thresholds.ravel())
        bits = constant(2.0 ** np.arange(forest.depth)[::-1, None], torch.float32)
        leaves = (passes.float().reshape(x.shape[0], len(forest), forest.depth) @ bits)[
            :, :, 0
        ].long()
        table = constant(forest.leaves.reshape(-1, forest.n_outputs))
        rows = leaves + constant(np.arange(len(forest)) << forest.depth)
        outputs = outputs + torch.nn.functional.embedding(rows, table).sum(1).double()
    return outputs.float()


def basis_terms(basis: Polynomial | RadialBasis, inputs: Tensor) -> Tensor:
    if isinstance(basis, RadialBasis):
        offsets = inputs[:, None] - constant(basis.centres)
        return (-basis.sharpness * (offsets * offsets).sum(2)).softmax(1)
    parts = [inputs[:, constant(basis.others)]] if len(basis.others) else []
    if len(basis.sines):
        sines, cosines = (inputs[:, constant(each)] for each in (basis.sines, basis.cosines))
        parts.insert(0, _angle(sines, cosines) / np.pi)
    padded = torch.cat([*parts, torch.ones_like(inputs[:, :1])], 1)
    terms = padded[:, constant(basis.factors[:, 0])]
    for factors in basis.factors.T[1:]:
        terms = terms * padded[:, constant(factors)]
    return terms


def _angle(y: Tensor, x: Tensor) -> Tensor:
    """`arctan2`. torch exports its own with the wrong sign at (0, -1), and a NaN at (0, 0)."""
    longer = y.abs().maximum(x.abs()).clamp(min=1e-30)
    # onnxruntime has arctangents of float32 only.
    angle = (y.abs().minimum(x.abs()) / longer).float().atan().double()
    angle = torch.where(y.abs() > x.abs(), np.pi / 2 - angle, angle)
    angle = torch.where((x < 0) | (1 / x < 0), np.pi - angle, angle)
    return torch.where((y < 0) | (1 / y < 0), -angle, angle)


def likeliest_action(head: Head, outputs: Tensor, masks: Tensor | None) -> dict[Key, Tensor]:
    """`head.actions` with no generator, part by part."""
    columns = []
    if head.n_logits:
        logits = outputs[:, : head.n_logits].double()
        logits = logits if masks is None else torch.where(masks, logits, -torch.inf)
        groups = logits.split(np.diff(head.bounds).tolist(), 1)
        columns.append(torch.stack([group.argmax(1) for group in groups], 1).double())
    if head.n_means:
        columns.append(outputs[:, head.n_logits :].double())
    samples, actions = torch.cat(columns, 1), {}
    for key, (space, place, offset, scale) in head.parts.items():
        if scale is None:
            values = samples[:, place].long() + constant(offset.ravel())
        else:
            values = constant(offset.ravel()) + constant(scale.ravel()) * samples[:, place]
            low, high = (constant(end.ravel(), torch.float64) for end in (space.low, space.high))
            values = values.maximum(low).minimum(high)
            values = values.float() if space.dtype.kind == "f" else values.round().long()
        actions[key] = values.reshape(-1, *space.shape)
    return actions
