"""The steps that an explanation is about."""

import io
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from PIL import Image

from zoo.envs.masks import MaskReader
from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.policies.array_policy import as_batch

_ENOUGH_STEPS = 1000  # one short episode would hide what varies only between episodes, as a goal
N_REPLAYED = 300
_LONGEST_SIDE = 360


@dataclass(frozen=True)
class Recording:
    """A row per step."""

    x: np.ndarray
    masks: np.ndarray | None
    samples: np.ndarray  # the actions that were played, as the head has them
    episodes: np.ndarray  # counted from 0
    scores: list[float] = field(default_factory=list)  # of those that ended
    pictures: list[bytes] = field(default_factory=list)  # PNGs of the first steps


def record(agent: Agent, seed: int, max_steps: int, with_pictures: bool = True) -> Recording:
    """Whole episodes until they make 1,000 steps, unless `max_steps` cuts that short."""
    policy: Any = agent.model.policy
    seen, ends, pictures = list[np.ndarray](), list[int](), list[bytes]()
    legal, played, scores = [], [], []
    read_masks, draws = (
        MaskReader(agent.env),
        with_pictures and agent.env.render_mode == "rgb_array",
    )

    def on_decision(observations: Any, actions: np.ndarray) -> None:
        if draws and not ends and len(pictures) == len(seen) < N_REPLAYED:
            with suppress(Exception):  # the report stands without pictures, as where EGL is missing
                pictures.append(_png(np.asarray(agent.env.get_images()[0], np.uint8)))
        seen.append(policy.features(observations, policy.feature_type)[0])
        played.append(policy.head.from_env(actions[:1])[0])
        legal.extend([] if (masks := read_masks()) is None else [masks[0].copy()])

    while len(seen) < min(_ENOUGH_STEPS, max_steps):
        # One episode at a time, so that a wider env shows the same ones.
        for episode in agent.play(
            1,
            seed,
            first=len(ends),
            on_decision=on_decision,
            on_step=lambda _: len(seen) < max_steps,
        ):
            scores.append(episode.score)
        ends.append(len(seen))
    episodes = np.searchsorted(ends, range(len(seen)), "right")
    masks = np.array(legal) if legal else None
    return Recording(np.array(seen), masks, np.array(played), episodes, scores, pictures)


def of_observations(policy: Any, observations: Any, action_masks: Any = None) -> Recording:
    """What the policy would do on observations that the user has: a batch, or a list of them."""
    if isinstance(observations, list) and not observations:
        raise ZooError("there are no observations to explain")
    parts = observations if isinstance(observations, list) else [observations]
    batches = (as_batch(each, policy.observation_space)[0] for each in parts)
    x = np.concatenate([policy.features(batch, policy.feature_type) for batch in batches])
    masks = None if action_masks is None else policy.head.masks.checked(action_masks, len(x))
    samples = policy.head.sample(policy.outputs_of(x), None, masks)
    return Recording(x, masks, samples, np.zeros(len(x), int))


def _png(frame: np.ndarray) -> bytes:
    picture, file = Image.fromarray(frame), io.BytesIO()
    picture.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    picture.quantize(64, Image.Quantize.FASTOCTREE).save(file, "PNG", compress_level=3)
    return file.getvalue()
