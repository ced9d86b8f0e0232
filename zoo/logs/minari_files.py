"""Logs as a local Minari dataset."""

import os
import tempfile
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.logs.steps import (
    Logs,
    Names,
    Parts,
    as_columns,
    check_size,
    column_names,
    first_illegal,
    first_impossible,
)
from zoo.spaces import MaskLayout, Space, assemble, flat_space, parts_of, split

_MASKS = "action_masks"


def minari_folder(name: str | Path) -> Path | None:
    """The `data` folder of a dataset's path, or of its id where Minari keeps datasets."""
    home = Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"))
    folders = (Path(name), Path(name, "data"), home / name / "data")
    return next((each for each in folders if (each / "metadata.json").is_file()), None)


def check_installed() -> None:
    if not find_spec("minari"):
        raise ZooError("Minari datasets need the extra: pip install 'forest-zoo[minari]'")


def read_minari(folder: Path, given: tuple[Space, Space] | None, known: Names) -> Logs:
    check_installed()
    from minari.dataset.minari_storage import MinariStorage

    metadata = MinariStorage.read_raw_metadata(folder)
    if not metadata.keys() >= {"observation_space", "action_space"}:
        # Minari would import and call whichever entry point the file names.
        raise ZooError("it does not state its spaces, and a file never chooses an env to make")
    storage = MinariStorage.read(folder)
    own = flat_space(storage.observation_space), storage.action_space
    observation_space, action_space = given or own
    for kind, logged, wanted in zip(("observations", "actions"), own, given or own, strict=True):
        if _shapes(logged) != _shapes(wanted):
            raise ZooError(f"its {kind} are {logged}, and the env's are {wanted}")
    n_columns = len(column_names(observation_space, "obs"))
    check_size(int(storage.total_steps), n_columns)
    episodes = [x for x in storage.get_episodes(range(storage.total_episodes)) if len(x["rewards"])]
    if not episodes:
        raise ZooError("it has no steps")

    def joined(name: str, space: Space, rows: slice = slice(None)) -> Parts:
        parts = [split(episode[name], parts_of(space)) for episode in episodes]
        return {key: np.concatenate([each[key][rows] for each in parts]) for key in parts_of(space)}

    rewards, terminated = (
        np.concatenate([each[name] for each in episodes]) for name in ("rewards", "terminations")
    )
    ended = np.isin(
        np.arange(1, len(rewards) + 1), np.cumsum([len(x["rewards"]) for x in episodes])
    )
    logs = Logs(
        observation_space,
        action_space,
        joined("observations", observation_space, slice(-1)),
        joined("actions", action_space),
        rewards.astype(float),
        terminated.astype(bool) & ended,
        ended,
        _masks(episodes, action_space),
        known,
    )
    _check_values(logs)
    return logs


def write_minari(logs: Logs, folder: Path) -> None:
    """The dataset appears whole, or not at all."""
    check_installed()
    import minari
    from minari.data_collector.episode_buffer import EpisodeBuffer
    from minari.dataset.minari_storage import MinariStorage

    def episode(index: int, rows: slice) -> EpisodeBuffer:
        assert logs.last_observations
        seen = {
            key: np.concatenate([part[rows], logs.last_observations[key][index : index + 1]])
            for key, part in logs.observations.items()
        }
        masks = None if logs.masks is None else np.pad(logs.masks[rows], ((0, 1), (0, 0)), "edge")
        return EpisodeBuffer(
            observations=assemble(logs.observation_space, seen),
            actions=assemble(logs.action_space, {k: x[rows] for k, x in logs.actions.items()}),
            rewards=logs.rewards[rows].tolist(),
            terminations=logs.terminated[rows].tolist(),
            truncations=(logs.ended & ~logs.terminated)[rows].tolist(),
            infos=None if masks is None else {_MASKS: masks},
        )

    stops = (np.flatnonzero(logs.ended) + 1).tolist()
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent, prefix=".") as scratch:
        (draft := Path(scratch, "dataset").resolve()).mkdir()
        spaces = (logs.observation_space, logs.action_space)
        storage = MinariStorage.new(draft / "data", *spaces, jpeg_encoding=False)
        storage.update_metadata({"dataset_id": folder.name, "minari_version": minari.__version__})
        spans = enumerate(pairwise([0, *stops]))
        storage.update_episodes(episode(number, slice(*span)) for number, span in spans)
        draft.rename(folder)


def _shapes(space: Space) -> dict[Any, Any]:
    return {key: part.shape for key, part in parts_of(space).items()}


def _masks(episodes: list[dict[str, Any]], action_space: Space) -> np.ndarray | None:
    """An `info` belongs to the observation that it came with."""
    if not all(_MASKS in (each["infos"] or {}) for each in episodes):
        return None
    masks = np.concatenate([each["infos"][_MASKS][: len(each["rewards"])] for each in episodes])
    return MaskLayout(action_space).checked(masks, len(masks))


def _check_values(logs: Logs) -> None:
    def error(row: int, problem: str) -> ZooError:
        episode = logs.episodes[row]
        return ZooError(
            f"episode {episode}, step {row - logs.episodes.searchsorted(episode)}: {problem}"
        )

    for plain, space, parts in (
        ("obs", logs.observation_space, logs.observations),
        ("action", logs.action_space, logs.actions),
    ):
        if found := first_impossible(space, as_columns(parts)):
            raise error(found[0], f"{column_names(space, plain)[found[1]]} should be {found[2]}")
    if not (is_finite := np.isfinite(logs.rewards)).all():
        raise error(int(is_finite.argmin()), "the reward should be a finite number")
    if (row := first_illegal(logs)) is not None:
        raise error(row, "its mask forbids the action")
