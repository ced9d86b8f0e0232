"""Filming an agent. The ffmpeg that encodes MP4 comes inside a Python package."""

import shutil
import tempfile
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any

import imageio_ffmpeg
import numpy as np
from PIL import Image
from stable_baselines3.common.vec_env.base_vec_env import tile_images

from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.memory import check_fits
from zoo.storage.atomic import atomic_write

_MOST_GIF_FPS = 50  # browsers slow down anything faster


def record_video(
    agent: Agent, path: str | Path, n_timesteps: int = 1000, seed: int = 0, fps: float | None = None
) -> None:
    """Write `.mp4` or `.gif`. Load the agent with `render_mode="rgb_array"`.

    :param fps: By default the env's own.
    """
    path = Path(path)
    if path.suffix not in (".mp4", ".gif"):
        raise ZooError(f"a video's name should end in .mp4 or .gif, not {path.name!r}")
    if agent.env.render_mode != "rgb_array":
        raise ZooError(f"{agent.env_id} cannot draw itself: it has no rgb_array render mode")
    metadata: dict[str, Any] = agent.env.metadata
    rate = float(fps or metadata.get("render_fps") or 30)
    agent.env.reset()
    try:
        height, width, _ = _frame(agent).shape
    except Exception as error:
        raise ZooError(f"cannot draw {agent.env_id}: {error!r}") from error

    def film(take: Callable[[np.ndarray], object], every: int = 1) -> None:
        steps = iter(range(n_timesteps))

        def on_step(_: int) -> bool:
            if (step := next(steps)) % every == 0:
                take(_frame(agent))
            return step < n_timesteps - 1

        for _ in agent.play(None, seed, on_step=on_step):
            pass

    with atomic_write(path) as file, tempfile.TemporaryDirectory() as folder:
        if path.suffix == ".gif":
            every, images = int(np.ceil(rate / _MOST_GIF_FPS)), list[Image.Image]()
            check_fits(
                2 * height * width * n_timesteps / every, "that GIF", "lower -n, or write MP4"
            )
            film(
                lambda frame: images.append(
                    Image.fromarray(frame).quantize(method=Image.Quantize.FASTOCTREE)
                ),
                every,
            )
            images[0].save(
                file,
                "GIF",
                save_all=True,
                append_images=images[1:],
                duration=1000 * every / rate,
                loop=0,
            )
            return
        encoded = Path(folder, "video.mp4")
        quick = ["-preset", "veryfast", "-crf", "20", "-movflags", "+faststart"]
        writer = imageio_ffmpeg.write_frames(
            str(encoded),
            (width, height),
            fps=rate,
            quality=None,
            macro_block_size=1,
            output_params=[
                *quick,
                "-vf",
                "pad=ceil(iw/2)*2:ceil(ih/2)*2",
            ],  # H.264 needs even sides
            ffmpeg_log_level="error",
        )
        with closing(writer):
            writer.send(None)
            film(writer.send)
        with encoded.open("rb") as source:
            shutil.copyfileobj(source, file)


def _frame(agent: Agent) -> np.ndarray:
    images = [np.asarray(image) for image in agent.env.get_images()]
    return np.ascontiguousarray(images[0] if len(images) == 1 else tile_images(images), np.uint8)
