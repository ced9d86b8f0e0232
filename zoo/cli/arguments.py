"""The parser, and the flags that several commands share."""

import argparse
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from zoo.algos.registry import get_algorithm
from zoo.config.literals import parse_assignments, parse_value
from zoo.errors import ZooError, unknown_name


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with the nearest valid flag."""

    def error(self, message: str) -> NoReturn:
        raise ZooError(message)

    def parse_all(self, args: Sequence[str]) -> argparse.Namespace:
        parsed, unknown = self.parse_known_args(args)
        if unknown:
            raise unknown_name("argument", unknown[0], self._option_string_actions)
        return parsed


class Assignments(argparse.Action):
    """`key:value ...`. Repeating the flag adds to it."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(nargs="+", default={}, metavar="KEY:VALUE", **kwargs)

    def __call__(self, parser: Any, namespace: Any, values: Any, option_string: Any = None) -> None:
        setattr(namespace, self.dest, getattr(namespace, self.dest) | parse_assignments(values))


def whole_number(minimum: float = float("-inf")) -> Callable[[str], int]:
    """An argument type that also takes `1e6`."""

    def convert(text: str) -> int:
        value = parse_value(text)
        if type(value) not in (int, float) or value % 1 != 0:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
        if value < minimum:
            raise argparse.ArgumentTypeError(f"it must be at least {minimum}, not {text}")
        return int(value)

    return convert


def add_packages_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--gym-packages",
        action="extend",
        nargs="+",
        default=[],
        metavar="MODULE",
        help="modules to import, so that their envs register",
    )


def add_allow_text_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-text",
        action="extend",
        nargs="+",
        default=[],
        metavar="NAME",
        help="arguments of the env or its wrappers whose text may leave this machine",
    )


def add_job_arguments(parser: Any, default: str) -> None:
    add = parser.add_argument
    add("--n-jobs", type=whole_number(1), help=f"runs at once (default: {default}, or all of Ray)")
    add("--ray", metavar="ADDRESS", help="send runs to a Ray cluster: HOST:PORT, ray://... or auto")


def add_run_filters(parser: argparse.ArgumentParser, default: str) -> None:
    """The flags that choose many runs."""
    add = partial(parser.add_argument, action="extend", nargs="+", default=[])
    add("-f", "--folders", "--folder", "--log-folder", type=Path, help=f"default: {default}")
    add("-a", "--algos", "--algo", metavar="ALGO", help="only these")
    add("-e", "--envs", "--env", metavar="ID", help="only these, by exact id")


def add_shared_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--env-kwargs", action=Assignments, help="arguments for the env, on top of the config's")
    add_packages_argument(parser)
    add("--device", default="auto", help="torch device; forests always use the CPU")
    add("--num-threads", type=whole_number(-1), default=-1, help="cores to use (default: all)")
    add("--verbose", type=whole_number(0), default=1, help="0 is quiet, 2 adds SB3's tables")
    add("-P", "--progress", action="store_true", help="show a progress bar even in a log")


def add_agent_arguments(parser: argparse.ArgumentParser) -> None:
    """The flags that choose a saved agent and how it plays."""
    add = parser.add_argument
    add("--algo", help="default: that of the newest run")
    add("--env", help="default: that of the newest run")
    add("--model", metavar="ZIP", help="this file; one from `model.save` also needs --env")
    add("-f", "--folder", "--log-folder", help="where the runs are (default: logs)")
    add(
        "--exp-id",
        type=whole_number(-1),
        default=0,
        help="run number; 0 is the newest, -1 means files directly in FOLDER/ALGO",
    )
    add("--load-best", action="store_true", help="the best model at evaluation, not the final one")
    add("--load-checkpoint", type=whole_number(0), metavar="STEPS", help="that checkpoint")
    add("--load-last-checkpoint", action="store_true", help="the newest checkpoint")
    add("--n-envs", type=whole_number(1), default=1, help="episodes to play side by side")
    add("--seed", type=whole_number(0), default=0, help="chooses the episodes")
    add("--deterministic", action="store_true", help="take the likeliest action")
    add("--stochastic", action="store_true", help="sample actions (default: as the run evaluated)")
    add_shared_arguments(parser)


def add_teacher_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--teacher", metavar="X", help="a model file of any algorithm, or a rule as module:function"
    )


def choose_agent(
    args: argparse.Namespace, must_be_sound: bool = False, passing_over: str | None = None
) -> tuple[Path, dict[str, Any]]:
    """The model file that `add_agent_arguments` selects, and the arguments for `load_agent`.

    :param must_be_sound: Refuse a run that crashed, unless the flags name it.
    :param passing_over: An algorithm whose runs are taken only if --algo names it.
    """
    from zoo.envs.recipe import import_packages, typed_id
    from zoo.experiment.finding import find_model
    from zoo.experiment.threads import use_threads

    if args.deterministic and args.stochastic:
        raise ZooError("--deterministic and --stochastic contradict each other")
    use_threads(args.num_threads)
    import_packages(args.gym_packages)
    if args.algo:
        get_algorithm(args.algo)
    env_id, typed = typed_id(args.env) if args.env else (None, ())
    if path := args.model or (args.folder if Path(args.folder or "").is_file() else None):
        if args.exp_id or args.load_best or args.load_checkpoint or args.load_last_checkpoint:
            raise ZooError("--exp-id and the --load flags choose among runs, and a file was named")
    else:
        path = find_model(
            args.algo,
            env_id,
            args.folder,
            args.exp_id,
            load_best=args.load_best,
            load_checkpoint=args.load_checkpoint,
            load_last_checkpoint=args.load_last_checkpoint,
            must_be_sound=must_be_sound,
            passing_over=passing_over,
            tell=lambda note: print("note:", note, file=sys.stderr),
        )
    return Path(path), {
        "env_id": env_id,
        "deterministic": args.deterministic if args.deterministic or args.stochastic else None,
        "env_kwargs": args.env_kwargs,
        "packages": [*args.gym_packages, *typed],
        "device": args.device,
    }


def open_teacher(args: argparse.Namespace, passing_over: str | None = None) -> tuple[Any, Any]:
    """The rule that --teacher names, or else a model file; and a context with its `Agent`."""
    from zoo.envs.recipe import EnvRecipe, import_packages, typed_id
    from zoo.experiment.agents import as_agent, load_agent
    from zoo.experiment.rules import rule_of

    if args.teacher and args.model:
        raise ZooError("--teacher and --model both name the agent")
    if not (rule := rule_of(args.teacher)):
        args = argparse.Namespace(**vars(args) | {"model": args.teacher or args.model})
        path, loading = choose_agent(args, must_be_sound=True, passing_over=passing_over)
        return path, _opened_later(partial(load_agent, path, **loading))
    if not args.env:
        raise ZooError("a rule names no env; name one with --env")
    import_packages(args.gym_packages)
    recipe = EnvRecipe(env_id=typed_id(args.env)[0], env_kwargs=args.env_kwargs)
    return args.teacher, as_agent(rule, recipe)


@contextmanager
def _opened_later(load: Callable[[], Any]) -> Iterator[Any]:
    with load() as agent:
        yield agent


def open_agent(
    args: argparse.Namespace, render_mode: str | None, must_be_sound: bool = False
) -> tuple[Path, Any]:
    """The chosen model file, and its `Agent`."""
    from zoo.experiment.agents import load_agent

    path, loading = choose_agent(args, must_be_sound)
    return path, load_agent(path, args.n_envs, render_mode=render_mode, **loading)
