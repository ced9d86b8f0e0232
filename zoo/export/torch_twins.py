"""Our NumPy policies in torch's operations, which is what the ONNX exporter can trace."""

from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from zoo.policies import features
from zoo.policies.bases import RadialBasis
from zoo.policies.heads import GaussianHead
from zoo.policies.image_features import BANDS, GRID, NOTHING
from zoo.policies.linear_policy import GatedLinearPolicy, LinearPolicy
from zoo.trees.forest import Forest


def constant(array: Any, dtype: torch.dtype | None = None) -> Tensor:
    return torch.tensor(np.array(array), dtype=dtype)


def feature_rows(feature_map: features.FeatureMap, parts: dict[str | None, Tensor]) -> Tensor:
    return torch.cat(
        [_encode(layout, parts[key]) for key, layout in feature_map.layouts.items()], 1
    )


def _encode(layout: Any, batch: Tensor) -> Tensor:
    rows = batch.reshape(batch.shape[0], -1)
    match layout:
        case features.Numbers(None):
            return rows.float()
        case features.Numbers(origin):
            shifted = rows.double() - constant(origin).flatten()
            return shifted.clamp(-features.LARGEST, features.LARGEST).float()
        case features.Categories(sizes, starts):
            values = np.concatenate(
                [np.arange(start, start + size) for start, size in zip(starts, sizes, strict=True)]
            )
            return (
                rows.long()[:, constant(np.arange(len(sizes)).repeat(sizes))] == constant(values)
            ).float()
        case features.Image(axis):
            return _describe(batch[:, None] if axis is None else batch.movedim(axis + 1, 1))
    axis = layout.axis + 1
    size = batch.shape[axis] // layout.n_frames  # onnxruntime cannot `chunk` bytes
    firsts = reversed(range(0, batch.shape[axis], size))
    frames = [_encode(layout.frame, batch.narrow(axis, start, size)) for start in firsts]
    return torch.cat([frames[0], *(newer - older for newer, older in pairwise(frames))], 1)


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
        outputs = outputs + x.double() @ constant(forest.slopes.T)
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


def linear_inputs(policy: LinearPolicy, parts: dict[str | None, Tensor]) -> Tensor:
    x = feature_rows(policy.features, parts).double()
    return (x - constant(policy.centre)) / constant(policy.half_range)


def gated_weights(policy: GatedLinearPolicy, inputs: Tensor) -> Tensor:
    contexts = torch.cat([inputs, torch.ones_like(inputs[:, :1])], 1)
    options = (contexts @ constant(policy.gate)).argmax(1)
    return (contexts[:, None] @ constant(policy.mean).index_select(0, options))[:, 0]


def linear_outputs(policy: LinearPolicy, inputs: Tensor, weights: Tensor) -> Tensor:
    basis = policy.basis
    if isinstance(basis, RadialBasis):
        offsets = inputs[:, None] - constant(basis.centres)
        terms = (-basis.sharpness * (offsets * offsets).sum(2)).softmax(1)
    else:
        parts = [inputs[:, constant(basis.others)]] if len(basis.others) else []
        if len(basis.sines):  # onnxruntime has arctangents of float32 only
            sines, cosines = (
                inputs[:, constant(each)].float() for each in (basis.sines, basis.cosines)
            )
            parts.insert(0, torch.atan2(sines, cosines).double() / np.pi)
        padded = torch.cat([*parts, torch.ones_like(inputs[:, :1])], 1)
        terms = padded[:, constant(basis.factors[:, 0])]
        for factors in basis.factors.T[1:]:
            terms = terms * padded[:, constant(factors)]
    return (weights.reshape(-1, policy.head.n_outputs, len(basis)) * terms[:, None]).sum(2)


def likeliest_action(policy: Any, outputs: Tensor) -> Tensor:
    """`head.to_env(head.mode(outputs))`."""
    head, space = policy.head, policy.action_space
    if isinstance(head, GaussianHead):
        actions = (
            constant(head.centre.ravel()) + constant(head.half_range.ravel()) * outputs.double()
        )
        low, high = (constant(bound.ravel(), torch.float64) for bound in (space.low, space.high))
        actions = actions.maximum(low).minimum(high)
        actions = actions.float() if space.dtype.kind == "f" else actions.round().long()
    else:
        groups = outputs.split(np.diff(head.bounds).tolist(), 1)
        starts = constant(np.ravel(getattr(space, "start", 0)), torch.int64)
        actions = torch.stack([group.argmax(1) for group in groups], 1) + starts
    return actions.reshape(-1, *space.shape)
