"""Forest Zoo: Gymnasium agents in Stable-Baselines3's style, led by decision-forest policies.

Importing this package only registers the Atari RAM ids. The names below load on first use.
"""

from importlib import import_module
from typing import Any

from zoo.algos.registry import ALGORITHMS, get_algorithm, register_algorithm
from zoo.envs.ram_ids import register_ram_ids
from zoo.errors import ZooError

__version__ = "0.3.0"

_FUNCTIONS = {
    "EnvRecipe": "zoo.envs.recipe",
    "make_env": "zoo.envs.building",
    "load_model": "zoo.learning.saving",
    "load_config": "zoo.config.resolving",
    "train": "zoo.experiment.training",
    "TrainingOptions": "zoo.experiment.session",
    "resume": "zoo.experiment.resuming",
    "distill": "zoo.experiment.distilling",
    "imitate": "zoo.experiment.starting",
    "fit_to_logs": "zoo.experiment.starting",
    "learn_from_logs": "zoo.experiment.offline",
    "distill_from_logs": "zoo.experiment.offline",
    "read_logs": "zoo.logs.files",
    "collect": "zoo.experiment.collecting",
    "tune": "zoo.tuning.study",
    "TuningOptions": "zoo.tuning.trials",
    "compare": "zoo.reports.comparing",
    "plot": "zoo.reports.summary",
    "record_video": "zoo.reports.video",
    "explain": "zoo.reports.explaining",
    "why": "zoo.reports.reasons",
    "shrink": "zoo.export.shrinking",
    "write_explanation": "zoo.reports.explanation_files",
    "export_onnx": "zoo.export.onnx_graph",
    "export_c": "zoo.export.c_source",
    "export_python": "zoo.export.python_source",
    "push_to_hub": "zoo.hub.pushing",
    "load_from_hub": "zoo.hub.pulling",
    "find_model": "zoo.experiment.finding",
    "ZooAlgorithm": "zoo.learning.loop",
    "ForestAlgorithm": "zoo.algos.forests.base",
    "NetworkAlgorithm": "zoo.algos.networks.base",
    "load_agent": "zoo.experiment.agents",
}
_CLASSES = {str(target).rpartition(":")[2]: name for name, target in ALGORITHMS.items()}

__all__ = ["ALGORITHMS", "ZooError", "get_algorithm", "register_algorithm"]
__all__ += [*_FUNCTIONS, *_CLASSES]

register_ram_ids()


def __dir__() -> list[str]:
    return sorted([*__all__, "__version__"])


def __getattr__(name: str) -> Any:
    if name in _CLASSES:
        return get_algorithm(_CLASSES[name])
    if name in _FUNCTIONS:
        return getattr(import_module(_FUNCTIONS[name]), name)
    raise AttributeError(f"module 'zoo' has no attribute {name!r}")
