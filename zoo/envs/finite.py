"""Stopping at the first NaN or infinity, with its source named."""

from typing import Any

import numpy as np

from zoo.errors import NonFiniteError


def check_finite(what: str, batch: Any, envs: np.ndarray | None = None) -> None:
    """`batch` is an array with a row per env (or per index in `envs`), or a dict of those."""
    if isinstance(batch, dict):
        for key, part in batch.items():
            check_finite(f"{what}[{key!r}]", part, envs)
    elif isinstance(batch, np.ndarray) and batch.dtype.kind == "f" and not np.isfinite(batch).all():
        row, *position = np.argwhere(~np.isfinite(batch))[0].tolist()
        env, value = row if envs is None else envs[row], batch[(row, *position)]
        raise NonFiniteError(f"env {env} returned {value} as its {what}{position or ''}")
