"""Bringing what earlier formats hold into today's shape. Their models must play as they did."""

from typing import Any

import numpy as np
from gymnasium import spaces

from zoo.learning.batch import rows
from zoo.learning.clock import EpisodeClock
from zoo.learning.replay import NEXT
from zoo.learning.transforms import RewardCap
from zoo.policies.features import frame_shape, looks_like_an_image
from zoo.spaces import parts_of
from zoo.storage.values import decode

_STEP_COLUMNS = ("outputs", "actions", "log_probs", "rewards", "terminated", "truncated")


def upgraded_model(manifest: dict[str, Any]) -> dict[str, Any]:
    for upgrade in (_to_format_2, _to_format_3)[manifest["format"] - 1 :]:
        manifest = upgrade(manifest)
    return manifest


def _to_format_3(manifest: dict[str, Any]) -> dict[str, Any]:
    """ForestPPO had a flag for every category, and no novelty."""
    state = manifest["state"]
    if "linear_fitter" not in state.get("parameters", {}):
        return manifest
    options = manifest["options"] | {"novelty": 0.0}
    if any(
        isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        for part in parts_of(decode(manifest["observation_space"])).values()
    ):
        options["policy_kwargs"] = (options.get("policy_kwargs") or {}) | {"most_flags": None}
    new = ["events", "episodes", "was_taught", "can_end", "doubt", "critic_only_until"]
    scalars = state["scalars"] | dict.fromkeys(new, 0.0)
    return manifest | {"options": options, "state": state | {"scalars": scalars}}


def _to_format_2(manifest: dict[str, Any]) -> dict[str, Any]:
    options, state = dict(manifest["options"]), dict(manifest["state"])
    parameters = state.get("parameters", {})
    if "linear_fitter" in parameters:
        new = {"reward_cap": RewardCap().state_dict(), "clock": EpisodeClock().state_dict()}
        state["parameters"] = parameters | new
    if manifest["algorithm"] == "pg_boost":  # above a half, no node could ever be split
        options["minleaf_fraction"] = min(options["minleaf_fraction"], 0.5)
    if parameters.get("policy", {}).keys() & {"columns", "covariance"}:
        kwargs = options.get("policy_kwargs") or {}
        if old := _old_features(decode(manifest["observation_space"]), kwargs.get("n_frames", 1)):
            options["policy_kwargs"] = kwargs | old
    return manifest | {"options": options, "state": state}


def _old_features(space: spaces.Space[Any], n_frames: int) -> dict[str, Any]:
    """Any large grid was an image, and frames were rounded to float32 before their changes."""
    changed, images = dict[str, Any](), {}
    for key, part in parts_of(space).items():
        if isinstance(part, spaces.Box):
            shape = frame_shape(part, n_frames)[0]
            images[key] = len(shape) in (2, 3) and np.prod(shape) > 1024 and sorted(shape)[-2] >= 16
            if images[key] != looks_like_an_image(part, shape):
                changed["images"] = None
            if n_frames > 1 and not np.can_cast(part.dtype, np.float32):
                changed["exact_changes"] = False
    if "images" in changed:
        changed["images"] = (
            bool(images[None]) if None in images else [k for k in images if images[k]]
        )
    return changed


def upgraded_memory(memory: dict[str, Any], version: int) -> dict[str, Any]:
    """What `get_memory` gave: ForestPPO's last batches, or ACER's or CriticAwareAC's buffer."""
    if version > 1:
        return memory
    if recent := memory.get("recent"):
        steps = {name: recent[name] for name in ("features", *_STEP_COLUMNS)}
        steps["ages"] = np.zeros(recent["rewards"].shape, np.int64)
        last, timed_out = ({"features": recent[x]} for x in ("last_features", "timed_out_at"))
        return memory | {"recent": {"steps": steps, "last": last, "timed_out": timed_out}}
    if (buffer := memory.get("buffer")) is None:
        return memory
    if not buffer or buffer.get("arrays") == {}:
        return memory | {"buffer": {"columns": {}}}
    return memory | {"buffer": _of_segments(buffer) if "arrays" in buffer else _of_records(buffer)}


def _of_segments(buffer: dict[str, Any]) -> dict[str, Any]:
    """Slots of a segment per env, whose frames went round a ring of their own."""
    arrays, (n_slots, n_frames, axis, _, n_rows) = buffer["arrays"], buffer["counts"]
    _, n_steps, n_envs = arrays["rewards"].shape
    ring_size, first_rows = n_slots * n_steps + n_frames, arrays["first_row"]
    slots = np.argsort(first_rows)
    slots = slots[first_rows[slots] - (n_frames - 1) >= n_rows - ring_size]  # not written over
    ring_rows = (first_rows[slots, None] + np.arange(1 - n_frames, n_steps + 1)) % ring_size

    def stacked(of_rows: np.ndarray) -> np.ndarray:
        return np.lib.stride_tricks.sliding_window_view(of_rows, n_frames, axis=1)

    episodes = stacked(arrays["begins_episode"][ring_rows].cumsum(axis=1))
    ids = stacked(1 + ring_rows[:, :, None] * n_envs + np.arange(n_envs))
    ids = np.where(episodes == episodes[..., -1:], ids, 0)  # (slot, step, env, frame)
    ring, timed_out = rows(arrays["frames"]), buffer["timed_out_at"]
    late = np.split(timed_out, n_frames, axis) if n_frames > 1 else [timed_out]
    order = arrays["truncated"].cumsum().reshape(arrays["truncated"].shape)[slots, :, :, None] - 1
    late_ids = 1 + len(ring) + order + len(timed_out) * np.arange(n_frames)
    columns = {name: arrays[name][slots] for name in _STEP_COLUMNS} | {"features": ids[:, :-1]}
    columns[f"{NEXT}features"] = np.where(columns["truncated"][..., None], late_ids, ids[:, 1:])
    return {
        "counts": [len(slots) * n_envs],
        "columns": {name: rows(column.swapaxes(1, 2)) for name, column in columns.items()},
        "frames": np.concatenate([np.zeros_like(ring[:1]), ring, *late]),
    }


def _of_records(parts: dict[str, np.ndarray]) -> dict[str, Any]:
    """A record per step, with its whole stack and its successor's newest frame."""
    records = np.concatenate([parts["ordinary"], parts["reserved"]])
    stacks, newest = records["observation"], records["next_frame"]
    ratios = np.array(stacks.shape[1:] or (1,)) // np.array(newest.shape[1:] or (1,))
    older = np.split(stacks, ratios.max(), 1 + ratios.argmax()) if ratios.max() > 1 else [stacks]
    ids = 1 + np.arange(len(records))[:, None] + len(records) * np.arange(len(older) + 1)
    columns = {f"{name}s": records[name] for name in ("action", "log_prob", "reward", "return")}
    columns |= {"terminated": records["terminated"], "truncated": np.zeros(len(records), bool)}
    columns |= {"features": ids[:, :-1], f"{NEXT}features": ids[:, 1:]}
    return {
        "counts": [len(parts["ordinary"]), len(parts["reserved"])],
        "columns": {name: column[:, None] for name, column in columns.items()},
        "frames": np.concatenate([np.zeros((1, *newest.shape[1:]), newest.dtype), *older, newest]),
    }
