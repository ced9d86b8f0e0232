"""`zoo load_from_hub`, with RL Zoo's flags."""

import argparse

from zoo.cli.arguments import add_packages_argument, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algo", required=True)
    add("--env", required=True)
    add("-f", "--folder", "--log-folder", default="logs", help="where the run goes (default: logs)")
    add("-orga", "--organization", default="sb3", help="default: sb3")
    add("-name", "--repo-name", help="default: ALGO-ENV")
    add("--revision", help="a branch, a tag or a commit (default: main)")
    add("--exp-id", type=whole_number(0), default=0, help="the run's number (default: the next)")
    add("--force", action="store_true", help="replace the run that has that number")
    add("--verbose", type=whole_number(0), default=1)
    add_packages_argument(parser)


def run(args: argparse.Namespace) -> None:
    from zoo.hub.pulling import load_from_hub

    pulled = load_from_hub(
        args.algo,
        args.env,
        args.folder,
        args.organization,
        args.repo_name,
        revision=args.revision,
        exp_id=args.exp_id,
        force=args.force,
        packages=args.gym_packages,
    )
    if args.verbose:
        print(f"Saving to {pulled.folder}")
