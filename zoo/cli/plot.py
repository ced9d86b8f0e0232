"""`zoo plot`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import add_run_filters, whole_number


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_run_filters(parser, "logs")
    add("-o", "--output", metavar="DIR", help="default: report, in the first folder")
    add("--baseline", metavar="ALGO", help="for P(better) (default: ppo, or else the last)")
    add(
        "-x",
        "--x-axis",
        nargs="+",
        choices=["steps", "time", "episodes"],
        default=["steps", "time"],
    )
    add("-y", "--y-axis", choices=["reward", "length", "success"], default="reward")
    add("--source", choices=["training", "evaluation"], default="training", help="whose episodes")
    add("-w", "--episode-window", type=whole_number(1), help="training episodes to average")


def run(args: argparse.Namespace) -> None:
    from zoo.reports.curves import CurveOptions
    from zoo.reports.summary import plot

    folders = args.folders or [Path("logs")]
    output = Path(args.output or folders[0] / "report")
    curves = CurveOptions(args.source, args.y_axis, args.episode_window)
    plot(folders, output, args.algos, args.envs, args.baseline, args.x_axis, curves)
    print(
        (output / "results.md").read_text("utf-8"),
        f"The table and the curves are in {output}",
        sep="\n",
    )
