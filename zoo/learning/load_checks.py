"""What a model file must not be able to make torch or a kernel do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.save_util import recursive_getattr

from zoo.errors import ZooError
from zoo.learning.batch import Batch
from zoo.storage.model_file import Location, opened

_SPARE_BYTES = 1 << 20
_MAX_TENSORS = 4096


@contextmanager
def no_larger_than(path: Location) -> Iterator[None]:
    """Refuse networks with more weights than the file holds, before their memory is touched."""
    with opened(path) as archive:
        bytes_left = 2 * sum(member.file_size for member in archive.infolist()) + _SPARE_BYTES
    tensors_left = _MAX_TENSORS

    def count(module: torch.nn.Module, name: str, parameter: torch.Tensor | None) -> None:
        nonlocal bytes_left, tensors_left
        bytes_left -= 0 if parameter is None else parameter.nbytes
        tensors_left -= 1
        if min(bytes_left, tensors_left) < 0:
            raise ZooError("its options describe a larger network than it holds")

    with torch.nn.modules.module.register_module_parameter_registration_hook(count):
        yield


def check_tensors(model: Any) -> None:
    """Fused optimisers check no shapes, and a NaN weight would play without complaint."""
    for name in model._get_torch_save_params()[0]:
        part = recursive_getattr(model, name)
        if isinstance(part, torch.nn.Module):
            if not all(each.isfinite().all() for each in part.parameters()):
                raise ZooError(f"its {name} holds a NaN or an infinity")
        elif isinstance(part, torch.optim.Optimizer) and part.param_groups[0].get("fused"):
            for parameter, state in part.state.items():
                for key, value in state.items():
                    expected = () if key == "step" else parameter.shape
                    if isinstance(value, torch.Tensor) and value.shape != expected:
                        raise ZooError(f"its {name} does not fit the weights")


def checked_batch(saved: dict[str, Any], policy: Any, n_envs: int) -> Batch:
    """A forest's batch from a file. Kernels check no bounds, so everything is checked here."""
    head = policy.head
    example = head.sample(np.zeros((1, head.n_outputs), np.float32), None)
    layout: dict[str, Any] = {
        "features": ((len(policy.features),), np.float32),
        "masks": ((head.n_logits,), bool),
        "outputs": ((head.n_outputs,), np.float32),
        "actions": (example.shape[1:], example.dtype),
        "ages": ((), np.int64),
        "log_probs": ((), np.float32),
        "rewards": ((), float),
        "terminated": ((), bool),
        "truncated": ((), bool),
    }
    leading = {
        "steps": (len(saved["steps"]["rewards"]), n_envs),
        "last": (n_envs,),
        "timed_out": (np.count_nonzero(saved["steps"]["truncated"]),),
    }
    parts = {
        part: {
            name: np.ascontiguousarray(column, layout[name][1]).reshape(shape + layout[name][0])
            for name, column in saved[part].items()
        }
        for part, shape in leading.items()
    }
    choices = parts["steps"]["actions"][..., : head.n_choices]
    checks = [np.isfinite(column) for part in parts.values() for column in part.values()]
    if not all(check.all() for check in (*checks, choices >= 0, choices < np.diff(head.bounds))):
        raise ZooError("its replayed steps hold impossible values")
    return Batch(**parts)
