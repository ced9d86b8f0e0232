"""`zoo export`."""

import argparse
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from zoo.cli.arguments import add_agent_arguments, choose_agent, whole_number
from zoo.errors import ZooError

_FORMATS = {".onnx": "onnx", ".c": "c", ".h": "c", ".py": "python"}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add = parser.add_argument
    add("--format", choices=["onnx", "c", "python"], help="default: as the file's name ends")
    add("-o", "--output", metavar="FILE", required=True, type=Path)
    add("--prefix", help="begins every name in a C file (default: zoo)")
    add("--max-bytes", type=whole_number(1), help="shrink a forest to fit: compiled C, or the file")


def run(args: argparse.Namespace) -> None:
    kind = args.format or _FORMATS.get(args.output.suffix)
    if kind is None:
        raise ZooError(f"cannot tell the format from {args.output.name!r}; use --format")
    if args.stochastic:
        raise ZooError("an export gives the likeliest action; to sample, use its `outputs`")
    if args.prefix and kind != "c":
        raise ZooError("--prefix is for C")
    import zoo
    from zoo.experiment.offline import logged_states

    model_file, loading = choose_agent(args, must_be_sound=True)
    with ExitStack() as stack:
        if not (args.env or args.max_bytes) and logged_states(model_file):
            agent = zoo.load_model(model_file)
        else:
            agent = stack.enter_context(zoo.load_agent(model_file, **loading))
        if args.output.exists() and args.output.samefile(model_file):
            raise ZooError("-o names the model itself")
        if args.max_bytes:
            agent = _shrunk(agent, args, kind)
        more = {"prefix": args.prefix} if args.prefix else {}
        compiled = getattr(zoo, f"export_{kind}")(agent, args.output, **more)
    if args.verbose:
        size = f"{args.output.stat().st_size:,} bytes"
        size += f" of source, at most about {compiled:,} once compiled" if kind == "c" else ""
        print(f"Exported {model_file} to {args.output}: {size}")
        if (recipe := getattr(agent, "recipe", None)) and (recipe.is_atari or recipe.env_wrapper):
            print("Its observations are those that the run's env wrappers give.")


def _shrunk(agent: Any, args: argparse.Namespace, kind: Any) -> Any:
    from zoo.export.shrinking import shrink

    if kind == "python":
        raise ZooError("--max-bytes shrinks forests, which export to C or ONNX")
    shrunk = shrink(agent, args.max_bytes, format=kind, seed=args.seed)
    if args.verbose:
        print(shrunk)
    return replace(agent, model=shrunk.model)
