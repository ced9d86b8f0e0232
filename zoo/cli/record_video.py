"""`zoo record_video`, with RL Zoo's flags and file names."""

import argparse
import re
from pathlib import Path

from zoo.cli.arguments import add_agent_arguments, open_agent, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add = parser.add_argument
    add(
        "-o",
        "--output-folder",
        help="a folder, or an .mp4 or .gif file (default: the run's videos)",
    )
    add(
        "-n",
        "--n-timesteps",
        type=whole_number(1),
        default=1000,
        help="steps to film (default: 1000)",
    )
    add("--format", choices=["mp4", "gif"], default="mp4", help="if -o is a folder (default: mp4)")
    add("--fps", type=whole_number(1), help="steps per second of video (default: the env's)")
    add("--no-render", "--custom-objects", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> None:
    from zoo.algos.registry import name_of
    from zoo.config.files import shipped_folder
    from zoo.experiment.runs import env_name
    from zoo.reports.video import record_video

    model_file, agent = open_agent(args, "rgb_array")
    with agent:
        is_shipped = model_file.resolve().is_relative_to(shipped_folder("trained-agents").resolve())
        path = Path(args.output_folder or (Path() if is_shipped else model_file.parent) / "videos")
        if path.suffix not in (".mp4", ".gif"):
            kind = "best-model" if args.load_best else "final-model"
            if steps := re.fullmatch(r"rl_model_(\d+)_steps", model_file.stem):
                kind = f"checkpoint-{steps[1]}"
            subject = f"{name_of(type(agent.model))}-{env_name(agent.env_id)}"
            path /= f"{kind}-{subject}-step-0-to-step-{args.n_timesteps}.{args.format}"
        record_video(agent, path, args.n_timesteps, args.seed, args.fps)
    if args.verbose:
        print(f"Saving video to {path}")
