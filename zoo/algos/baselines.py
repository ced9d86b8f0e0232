"""Other libraries' algorithms, unchanged but for checked options and our model file."""

import io
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.save_util import load_from_zip_file, recursive_setattr

from zoo.algos.options import checked_options
from zoo.algos.saving import SavedSafely
from zoo.errors import ZooError
from zoo.storage.model_file import Location, existing


class _StockFile(SavedSafely):
    """Writes SB3's own zip with our manifest added, so the stock `load` still opens it.

    Our `load` reads only the manifest and the tensors, never the pickled `data` member.
    """

    def _setup_model(self) -> None:
        seen = self.observation_space
        for space in (
            self.action_space,
            *(seen.values() if isinstance(seen, spaces.Dict) else [seen]),
        ):
            if np.any(getattr(space, "start", 0)):  # SB3 would silently count from 0
                raise ZooError(f"{type(self).__name__} does not support {space}: start must be 0")
        super()._setup_model()  # type: ignore[safe-super]

    def _excluded_save_params(self) -> list[str]:
        ours = ["options", "run_info", "saved_normalizer", "tensorboard_log"]
        return [*super()._excluded_save_params(), *ours]

    def _saved_state(self) -> dict[str, Any]:
        return {}

    def _other_members(self) -> bytes:
        stock = io.BytesIO()
        BaseAlgorithm.save(self, stock)
        return stock.getvalue()

    def _restore_state(self, state: dict[str, Any], path: Location) -> None:
        _, parameters, variables = load_from_zip_file(existing(path), False, device=self.device)
        self.set_parameters(parameters, device=self.device)
        for name in self._get_torch_save_params()[1]:
            if variables and variables[name] is not None:
                recursive_setattr(self, f"{name}.data", variables[name].data)


def adopt(algorithm: Any) -> Any:
    """`algorithm` itself if it is ours, or else a subclass of it that saves as ours do."""
    if issubclass(algorithm, SavedSafely):
        return algorithm
    members = {"__init__": checked_options(algorithm.__init__), "__doc__": algorithm.__doc__}
    return type(algorithm.__name__, (_StockFile, algorithm), members)
