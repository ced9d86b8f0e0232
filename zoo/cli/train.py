"""`zoo train`, with RL Zoo's flags."""

import argparse
from dataclasses import fields

from zoo.algos.registry import ALGORITHMS
from zoo.cli.arguments import Assignments, add_shared_arguments, use_threads, whole_number
from zoo.errors import ZooError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, steps = parser.add_argument, whole_number()
    add("--algo", default="ppo", help=f"{', '.join(ALGORITHMS)} (default: ppo)")
    add("--env", default="CartPole-v1", help="Gymnasium id (default: CartPole-v1)")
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
    add_shared_arguments(parser)


def run(args: argparse.Namespace) -> int:
    from zoo.experiment.config import load_config
    from zoo.experiment.training import TrainingOptions, train
    from zoo.kernels import get_num_threads

    if args.log_interval == 0:
        raise ZooError("--log-interval must be positive, -1 (the default) or -2 (no logging)")
    use_threads(args.num_threads)
    config = load_config(
        args.algo,
        args.env,
        conf_file=args.conf_file,
        hyperparams=args.hyperparams,
        env_kwargs=args.env_kwargs,
        n_timesteps=None if args.n_timesteps == -1 else args.n_timesteps,
        seed=None if args.seed < 0 else args.seed,
        packages=args.gym_packages,
    )
    names = {field.name for field in fields(TrainingOptions)}
    options = TrainingOptions(
        n_processes={"dummy": 1, "subproc": max(2, get_num_threads())}.get(args.vec_env),
        **{name: value for name, value in vars(args).items() if name in names},
    )
    result = train(config, options, arguments=vars(args))
    return 128 + result.stopped_by if result.stopped_by else 0
