"""What a model file must not be able to make torch do."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from stable_baselines3.common.save_util import recursive_getattr

from zoo.errors import ZooError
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
