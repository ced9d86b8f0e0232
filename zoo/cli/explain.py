"""`zoo explain`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_agent_arguments, open_agent, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", default="explanation", help="default: explanation")
    add("-n", "--n-timesteps", type=whole_number(1), default=5000, help="at most (default: 5000)")


def run(args: argparse.Namespace) -> None:
    from zoo.reports.explaining import explain
    from zoo.reports.explanation_files import write_explanation

    with open_agent(args, "rgb_array")[1] as agent:
        write_explanation(explain(agent, args.seed, args.n_timesteps), args.output)
    if args.verbose:
        print(Path(args.output, "report.txt").read_text("utf-8"))
        print(f"{Path(args.output, 'report.html')} has this, a small tree and a replay")
