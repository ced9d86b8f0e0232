"""`zoo export`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_agent_arguments, open_agent
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.add_argument("--format", choices=["onnx", "c"], help="default: as the file's name ends")
    parser.add_argument("-o", "--output", metavar="FILE", required=True, type=Path)


def run(args: argparse.Namespace) -> None:
    kind = args.format or {".onnx": "onnx", ".c": "c", ".h": "c"}.get(args.output.suffix)
    if kind is None:
        raise ZooError(f"cannot tell the format from {args.output.name!r}; use --format onnx or c")
    if args.stochastic:
        raise ZooError("an export gives the likeliest action; to sample, use its `outputs`")
    import zoo

    model_file, agent = open_agent(args, None)
    with agent:
        if args.output.exists() and args.output.samefile(model_file):
            raise ZooError("-o names the model itself")
        getattr(zoo, f"export_{kind}")(agent, args.output)
    if args.verbose:
        print(f"Exported {model_file} to {args.output}")
        if agent.recipe.is_atari or agent.recipe.env_wrapper:
            print("Its observations are those that the run's env wrappers give.")
