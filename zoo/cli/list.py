"""`zoo list`."""

import argparse

from zoo.cli.arguments import add_packages_argument, add_run_filters


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("what", nargs="?", choices=["algos", "runs"], help="default: both")
    add_run_filters(parser, "logs and the shipped agents")
    add_packages_argument(parser)


def run(args: argparse.Namespace) -> None:
    from zoo.envs.recipe import import_packages
    from zoo.experiment.runs import default_folders, find_runs, list_runs
    from zoo.reports.inventory import algorithm_rows, run_rows
    from zoo.reports.tables import markdown_table

    import_packages(args.gym_packages)
    if args.what != "runs":
        print(markdown_table(algorithm_rows()))
    if args.what != "algos":
        folders = args.folders or default_folders()
        if any(any(list_runs(folder)) for folder in folders):
            print(markdown_table(run_rows(find_runs(folders, args.algos, args.envs))), end="")
        else:
            print("There are no runs yet.")
