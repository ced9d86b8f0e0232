"""`zoo distill`."""

import argparse

from zoo.cli.arguments import add_agent_arguments, add_teacher_argument, open_teacher, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add_teacher_argument(parser)
    add, count = parser.add_argument, whole_number(1)
    add("--max-leaves", type=count, help="default: the fewest that keep 95%% of the teacher's lead")
    add("--max-terms", type=count, help="in a test (3 at most) or in a Box action's formula")
    add("-n", "--n-timesteps", type=count, help="to play in the search for one size")
    add("--n-episodes", type=whole_number(2), help="for each score (default: 100; 20 on Atari)")


def run(args: argparse.Namespace) -> None:
    from zoo.experiment.distilling import distill
    from zoo.experiment.offline import distill_from_logs, logged_states
    from zoo.experiment.runs import log_folder_of

    path, opening = open_teacher(args, passing_over="tree")
    if not args.env and logged_states(path):
        folder = log_folder_of(args.folder)
        distill_from_logs(path, args.max_leaves, args.max_terms, folder, args.verbose)
        return
    with opening as teacher:
        if args.verbose:
            print(f"Teacher: {path}", flush=True)
        distill(
            teacher,
            max_leaves=args.max_leaves,
            max_terms=args.max_terms,
            n_timesteps=args.n_timesteps,
            n_episodes=args.n_episodes,
            seed=args.seed,
            log_folder=log_folder_of(args.folder),
            verbose=args.verbose,
        )
