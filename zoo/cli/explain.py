"""`zoo explain`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_agent_arguments, choose_agent, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add = parser.add_argument
    add("-o", "--output", metavar="DIR", default="explanation", help="default: explanation")
    add("-n", "--n-timesteps", type=whole_number(1), default=5000, help="at most (default: 5000)")


def run(args: argparse.Namespace) -> None:
    from zoo.experiment.agents import load_agent
    from zoo.experiment.offline import logged_states
    from zoo.learning.saving import load_model
    from zoo.reports.explaining import explain
    from zoo.reports.explanation_files import write_explanation

    path, loading = choose_agent(args)
    if not args.env and (states := logged_states(path)):
        found = explain(load_model(path), observations=states[0], action_masks=states[1])
    else:
        with load_agent(path, args.n_envs, render_mode="rgb_array", **loading) as agent:
            found = explain(agent, args.seed, args.n_timesteps)
    write_explanation(found, args.output)
    if args.verbose:
        print(Path(args.output, "report.txt").read_text("utf-8"))
        print(f"{Path(args.output, 'report.html')} has this, a small tree and a replay")
