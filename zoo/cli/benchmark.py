"""`zoo benchmark`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_run_filters, add_shared_arguments, whole_number
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_run_filters(parser, "logs and the shipped agents")
    add("--n-episodes", type=whole_number(1), default=20, help="for each agent (default: 20)")
    add("--seed", type=whole_number(0), default=0, help="chooses the episodes")
    add("-o", "--output", metavar="DIR", help="write benchmark.md and benchmark.csv there")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from zoo.display import Bar
    from zoo.envs.recipe import typed_id
    from zoo.experiment.runs import default_folders, find_runs
    from zoo.experiment.threads import use_threads
    from zoo.reports.inventory import benchmark_rows
    from zoo.reports.tables import markdown_table, write_csv
    from zoo.storage.atomic import write_text

    use_threads(args.num_threads)
    runs = find_runs(args.folders or default_folders(), args.algos, args.envs)
    runs = [each for each in runs if each.latest_model.is_file()]
    if not runs:
        raise ZooError("none of those runs has a model")
    packages = [*args.gym_packages, *(name for each in args.envs for name in typed_id(each)[1])]
    loading = {"packages": packages, "device": args.device, "env_kwargs": args.env_kwargs}
    shown = Bar(
        runs, unit=" agents", disable=not args.progress and (None if args.verbose else True)
    )
    rows = list(benchmark_rows(shown, args.n_episodes, args.seed, **loading))
    print(markdown_table(rows), end="")
    if args.output:
        write_text(Path(args.output, "benchmark.md"), markdown_table(rows))
        write_csv(Path(args.output, "benchmark.csv"), rows)
    return int(any(row["mean"] is None for row in rows))
