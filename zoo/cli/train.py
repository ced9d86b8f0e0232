"""`zoo train`, with RL Zoo's flags."""

import argparse
from dataclasses import fields
from pathlib import Path
from typing import Any

from zoo.algos.registry import ALGORITHMS
from zoo.cli.arguments import (
    Assignments,
    add_allow_text_argument,
    add_job_arguments,
    add_shared_arguments,
    add_teacher_argument,
    whole_number,
)
from zoo.errors import ZooError

_EXCLUDED_BY_MODE = {
    # A resumed run keeps its own settings.
    "resume": "algo env seed conf_file hyperparams env_kwargs trained_agent trial_id optimize "
    "teacher dataset offline "
    "dry_run eval_freq eval_episodes n_eval_envs eval_env_kwargs save_freq save_replay_buffer",
    "optimize": "trained_agent trial_id teacher dataset",
    "teacher": "trained_agent dataset",
    "dataset": "trained_agent",
    "offline": "dry_run",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, steps = parser.add_argument, whole_number()
    add("--algo", help=f"{', '.join(ALGORITHMS)} (default: ppo; forest_ppo from a teacher or logs)")
    add("--env", help="Gymnasium id (default: CartPole-v1; none with --dataset)")
    add(
        "-n",
        "--n-timesteps",
        type=whole_number(-1),
        default=-1,
        help="replaces the config's budget",
    )
    add("-f", "--log-folder", "--folder", default="logs", help="where runs go (default: logs)")
    add("--seed", type=steps, default=-1, help="default: draw one")
    add("-c", "-conf", "--conf-file", help="YAML file, .py file or module of hyperparameters")
    add("-params", "-param", "--hyperparams", action=Assignments, help="replace config keys")
    add("-i", "--trained-agent", metavar="ZIP", help="start from this model, in a new run folder")
    add_teacher_argument(parser)
    add("--dataset", metavar="LOGS", help="start from a CSV or Parquet table, or a Minari dataset")
    add("--offline", action="store_true", help="take only the spaces from --env, and play nothing")
    add(
        "--eval-freq",
        type=steps,
        help="steps between evaluations, 0 for none (default: 25000, skipping some to stay cheap)",
    )
    add("--eval-episodes", type=whole_number(1), default=5, help="episodes per evaluation")
    add("--n-eval-envs", type=whole_number(1), help="episodes to play side by side (default: 16)")
    add("--eval-env-kwargs", action=Assignments, help="on top of --env-kwargs, for evaluation")
    add("--save-freq", type=steps, default=-1, help="steps between checkpoints")
    add("--save-replay-buffer", action="store_true", help="keep the buffer, if there is one")
    add("-tb", "--tensorboard-log", metavar="DIR", help="write TensorBoard logs")
    add(
        "--log-interval",
        type=whole_number(-2),
        default=-1,
        help="print SB3's table every N updates; -2 turns logging off",
    )
    add(
        "--vec-env",
        choices=["auto", "dummy", "subproc"],
        default="auto",
        help="step envs in this process, or in one per core (default: whichever is faster)",
    )
    add("-uuid", "--uuid", action="store_true", help="add a random suffix to the run folder")
    add("--truncate-last-trajectory", nargs="?", help=argparse.SUPPRESS)
    add("--resume", metavar="RUN_FOLDER", help="go on with that run, to its budget or a larger -n")
    add("--dry-run", action="store_true", help="rehearse an update, and show each setting's source")
    add_shared_arguments(parser)
    _add_tuning_arguments(parser.add_argument_group("tuning"))
    add = parser.add_argument_group("Weights & Biases").add_argument
    add("--track", action="store_true", help="log there too")
    add("--wandb-project-name", default="sb3")
    add("--wandb-entity")
    add("--wandb-group")
    add("-tags", "--wandb-tags", nargs="+", default=[])
    add_allow_text_argument(parser)


def _add_tuning_arguments(group: Any) -> None:
    add, count, count_or_zero = group.add_argument, whole_number(1), whole_number(0)
    add(
        "-optimize",
        "--optimize",
        "--optimize-hyperparameters",
        action="store_true",
        help="tune, not train",
    )
    add("--n-trials", type=count_or_zero, default=500, help="for this command (default: 500)")
    add("--max-total-trials", type=count, help="for the whole study; replaces --n-trials")
    add_job_arguments(group, "1")
    add("--sampler", choices=["tpe", "random", "grid"], default="tpe")
    add("--pruner", choices=["median", "halving", "none"], default="median")
    add("--n-startup-trials", type=count_or_zero, default=10, help="random and never pruned")
    add("--n-evaluations", type=count, help="per trial (default: one per 100k steps, from 4 to 10)")
    add("--storage", metavar="URL", help="a database, or a .log file (default: SQLite in the logs)")
    add("--study-name", help="default: one for these settings and ranges")
    add("--trial-id", type=count_or_zero, help="train with that trial's settings and seed")
    add("--n-finalists", type=count, default=3, help="best trials to re-run (default: 3)")
    add("--n-final-seeds", type=count_or_zero, default=5, help="fresh seeds for each (default: 5)")
    add("--n-final-episodes", type=count, default=20, help="that score a re-run (default: 20)")
    add("--optimization-log-path", metavar="DIR", help="keep each finished trial's run there")
    add("--no-optim-plots", action="store_true", help="draw no plots")


def run(args: argparse.Namespace) -> int:
    from zoo.envs.recipe import typed_id
    from zoo.experiment.threads import use_threads
    from zoo.experiment.training import TrainingOptions, train

    args.env, typed = typed_id(args.env) if args.env else (None, ())
    args.gym_packages = [*args.gym_packages, *typed]
    _refuse_contradictions(args)
    use_threads(args.num_threads)
    args.algo = args.algo or ("forest_ppo" if args.teacher or args.dataset else "ppo")
    if args.offline or (args.dataset and not args.env):
        _learn_from_logs(args)
        return 0
    args.env = args.env or "CartPole-v1"
    options = _options(TrainingOptions, args)
    if args.resume:
        from zoo.experiment.resuming import resume

        budget = None if args.n_timesteps == -1 else args.n_timesteps
        result = resume(args.resume, budget, options, packages=args.gym_packages)
    elif args.dry_run:
        from zoo.experiment.dry_run import dry_run

        print(dry_run(_config(args), options))
        return 0
    elif args.optimize:
        from zoo.tuning.study import tune
        from zoo.tuning.trials import TuningOptions

        tune(_config(args), _options(TuningOptions, args), args.conf_file)
        return 0
    else:
        arguments = {name: value for name, value in vars(args).items() if name != "storage"}
        result = train(_config(args), options, arguments=arguments)
    return 128 + result.stopped_by if result.stopped_by else 0


def _learn_from_logs(args: argparse.Namespace) -> None:
    from zoo.experiment.offline import learn_from_logs

    if not args.dataset:
        raise ZooError("--offline learns from logs, so it needs --dataset")
    if args.algo != "forest_ppo":
        raise ZooError(f"only forest_ppo learns from logs alone, not {args.algo}")
    if args.n_timesteps != -1 or (not args.env and (args.conf_file or args.dry_run)):
        raise ZooError("-n, -c and --dry-run are for runs that play: add --env, without --offline")
    learn_from_logs(
        args.dataset,
        _config(args) if args.env else None,
        hyperparams=args.hyperparams,
        seed=max(0, args.seed),
        log_folder=args.log_folder,
        verbose=args.verbose,
    )


def _refuse_contradictions(args: argparse.Namespace) -> None:
    if args.log_interval == 0:
        raise ZooError("--log-interval must be positive, -1 (the default) or -2 (no logging)")
    if args.ray and not args.optimize:
        raise ZooError("--ray sends out the trials of -optimize; a single run trains here")
    if args.resume:  # the command that began the run may be repeated with `--resume` added
        folder = Path(args.resume).resolve()
        if folder.parent.name == args.algo and folder.name.startswith(
            f"{str(args.env).replace('/', '-')}_"
        ):
            args = argparse.Namespace(**vars(args) | {"algo": None, "env": None})
    add_arguments(parser := argparse.ArgumentParser())
    for mode, excluded in _EXCLUDED_BY_MODE.items():
        for name in excluded.split() if getattr(args, mode) else ():
            if getattr(args, name) != parser.get_default(name):
                raise ZooError(f"--{name.replace('_', '-')} cannot go with --{mode}")


def _config(args: argparse.Namespace) -> Any:
    from zoo.config.resolving import load_config

    seed, trial = None if args.seed < 0 else args.seed, None
    if args.trial_id is not None:
        from zoo.tuning.stored import stored_trial

        where = (args.log_folder, args.storage, args.study_name)
        entry, settings, trial_seed = stored_trial(args.algo, args.env, args.trial_id, *where)
        seed, trial = trial_seed if seed is None else seed, (entry, settings)
    return load_config(
        args.algo,
        args.env,
        conf_file=args.conf_file,
        hyperparams=args.hyperparams,
        env_kwargs=args.env_kwargs,
        n_timesteps=None if args.n_timesteps == -1 else args.n_timesteps,
        seed=seed,
        packages=args.gym_packages,
        trial=trial,
    )


def _options(kind: Any, args: argparse.Namespace) -> Any:
    """The dataclass whose fields are named after flags."""
    from zoo.experiment.tracking import Tracking
    from zoo.kernels import get_num_threads

    tracking = Tracking(
        args.wandb_project_name,
        args.wandb_entity,
        args.wandb_group,
        args.wandb_tags,
        args.allow_text,
    )
    values = vars(args) | {
        "n_processes": {"dummy": 1, "subproc": max(2, get_num_threads())}.get(args.vec_env),
        "tracking": tracking if args.track else None,
    }
    return kind(
        **{field.name: values[field.name] for field in fields(kind) if field.name in values}
    )
