"""`zoo compare`."""

import argparse
from pathlib import Path

from zoo.cli.arguments import (
    Assignments,
    add_job_arguments,
    add_shared_arguments,
    whole_number,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--algos", "--algo", nargs="+", required=True, metavar="ALGO")
    add("--envs", "--env", nargs="+", required=True, metavar="ID")
    add("--seeds", type=whole_number(1), default=5, help="how many (default: 5)")
    add("--first-seed", type=whole_number(0), default=1, help="the others follow it (default: 1)")
    add("-n", "--n-timesteps", type=whole_number(1), help="one budget for all, not each config's")
    add("-params", "--hyperparams", action=Assignments, help="KEY for all, or ALGO.KEY for one")
    add("-c", "-conf", "--conf-file", action=Assignments, help="ALGO:FILE, in place of the shipped")
    add("--eval-episodes", type=whole_number(1), default=20, help="that score a run (default: 20)")
    add("--baseline", metavar="ALGO", help="for P(better) (default: ppo, or else the last)")
    add("-f", "--log-folder", "--folder", default="logs", help="where runs go (default: logs)")
    add("-o", "--output", metavar="DIR", help="for the report (default: FOLDER/report)")
    add_job_arguments(parser, "one per core")
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> None:
    from zoo.config.resolving import load_config
    from zoo.errors import unknown_name
    from zoo.experiment.threads import use_threads
    from zoo.reports.comparing import compare

    named = [*args.conf_file, *(key.partition(".")[0] for key in args.hyperparams if "." in key)]
    for algo in set(named) - set(args.algos):
        raise unknown_name("algorithm in -c or -params", algo, args.algos)
    use_threads(args.num_threads)
    configs = [
        load_config(
            algo,
            env_id,
            conf_file=args.conf_file.get(algo),
            hyperparams={
                key.removeprefix(f"{algo}."): value
                for key, value in sorted(args.hyperparams.items(), key=lambda item: "." in item[0])
                if "." not in key.removeprefix(f"{algo}.")
            },
            env_kwargs=args.env_kwargs,
            n_timesteps=args.n_timesteps,
            packages=args.gym_packages,
        )
        for env_id in dict.fromkeys(args.envs)
        for algo in dict.fromkeys(args.algos)
    ]
    output = Path(args.output or Path(args.log_folder, "report"))
    compare(
        configs,
        range(args.first_seed, args.first_seed + args.seeds),
        args.log_folder,
        output,
        n_episodes=args.eval_episodes,
        baseline=args.baseline,
        n_jobs=args.n_jobs,
        ray=args.ray,
        n_threads=max(1, args.num_threads),
        device=args.device,
        verbose=args.verbose,
    )
    print(
        (output / "results.md").read_text("utf-8"),
        f"The table and the curves are in {output}",
        sep="\n",
    )
