"""`zoo enjoy`, with RL Zoo's flags and the lines that scripts look for."""

import argparse
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from zoo.cli.arguments import add_agent_arguments, open_agent, whole_number
from zoo.display import Bar, score_text, spread_text
from zoo.errors import ZooError

if TYPE_CHECKING:
    from zoo.experiment.evaluation import Episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    add = parser.add_argument
    add(
        "-n",
        "--n-timesteps",
        type=whole_number(1),
        default=1000,
        help="steps to play; the episode in progress is then finished (default: 1000)",
    )
    add("--n-episodes", type=whole_number(1), help="play this many episodes instead")
    add("--no-render", action="store_true", help="open no window")
    add("--reward-log", metavar="DIR", help="write a Monitor file there")
    add("--norm-reward", "--custom-objects", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> None:
    from zoo.envs.building import has_display
    from zoo.experiment.monitoring import log_episodes

    path, agent = open_agent(args, "human" if has_display() and not args.no_render else None)
    episodes: list[Episode] = []
    with agent, ExitStack() as stack, suppress(KeyboardInterrupt):
        if args.verbose:
            print(f"Loading {path}")
        if args.reward_log:
            stack.enter_context(
                closing(log_episodes(agent.env, Path(args.reward_log), agent.recipe))
            )
        total = None if args.n_episodes else args.n_timesteps
        bar = stack.enter_context(Bar(total=total, unit=" steps", disable=not args.progress))
        for episode in agent.play(
            args.n_episodes, args.seed, on_step=lambda n: bar.update(n) or True
        ):
            episodes.append(episode)
            if args.verbose:
                Bar.write(_describe(episode, agent.recipe.is_atari))
            is_round_over = len(episodes) % args.n_envs == 0
            if (
                total
                and is_round_over
                and sum(each.length for each in episodes) >= total * args.n_envs
            ):
                break
    _summarize(episodes)


def _describe(episode: Episode, is_atari: bool) -> str:
    score, length = score_text(episode.score), episode.length
    if is_atari:
        return f"Atari Episode Score: {score}\nAtari Episode Length {length}"
    return f"Episode Reward: {score}\nEpisode Length {length}"


def _summarize(episodes: list[Episode]) -> None:
    if not episodes:
        raise ZooError("stopped before the first episode ended, so there is no score")
    scores, lengths = [each.score for each in episodes], [each.length for each in episodes]
    print(f"{len(episodes)} Episodes")
    if capped := sum(episode.capped for episode in episodes):
        print(f"{capped} of them hit the step cap")
    if successes := [each.success for each in episodes if each.success is not None]:
        print(f"Success rate: {100 * np.mean(successes):.2f}%")
    print(f"Mean episode length: {np.mean(lengths):.2f} +/- {np.std(lengths):.2f}")
    print(f"Mean reward: {spread_text(float(np.mean(scores)), float(np.std(scores)))}")
