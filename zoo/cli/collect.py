"""`zoo collect`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_agent_arguments, add_teacher_argument, open_teacher, whole_number
from zoo.display import score_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add_teacher_argument(parser)
    add = parser.add_argument
    add("-o", "--output", required=True, type=Path, help=".csv, .parquet, or a new Minari folder")
    add(
        "-n", "--n-timesteps", type=whole_number(1), default=100_000, help="at least (default: 1e5)"
    )


def run(args: argparse.Namespace) -> None:
    from zoo.experiment.collecting import collect

    with open_teacher(args)[1] as agent:
        logs = collect(agent, args.output, args.n_timesteps, seed=args.seed)
    if args.verbose:
        returns = logs.returns
        print(f"Wrote {len(logs):,} steps of {len(returns):,} episode(s) to {args.output}")
        print(f"Their mean return is {score_text(returns.mean())}")
