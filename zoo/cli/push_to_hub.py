"""`zoo push_to_hub`, with RL Zoo's flags."""

import argparse
import sys
from typing import Any

from zoo.cli.arguments import (
    add_agent_arguments,
    add_allow_text_argument,
    choose_agent,
    whole_number,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_agent_arguments(parser)
    parser.set_defaults(n_envs=None)
    add_allow_text_argument(parser)
    add = parser.add_argument
    add("-orga", "--organization", required=True, help="your user name or organisation")
    add("-name", "--repo-name", help="default: ALGO-ENV")
    add("-m", "--commit-message", default="Upload with Forest Zoo")
    add("-n", "--n-timesteps", type=whole_number(1), default=1000, help="of video (default: 1000)")
    add("--n-episodes", type=whole_number(1), default=20, help="to evaluate (default: 20)")
    add("--no-render", action="store_true", help="no video")
    add("--private", action="store_true", help="create a private repo, and refuse a public one")
    add(
        "--dry-run",
        nargs="?",
        const="hub",
        metavar="DIR",
        help="only build it, in DIR (default: hub)",
    )


def _ask(text: dict[str, Any]) -> bool:
    print("These settings hold text that would be published:")
    print("\n".join(f"  {name}: {value!r}" for name, value in text.items()))
    return input("Is all of it fit to publish? [y/N] ").strip().lower() in ("y", "yes")


def run(args: argparse.Namespace) -> None:
    from huggingface_hub import constants

    from zoo.hub.pushing import push_to_hub

    model_file, loading = choose_agent(args, must_be_sound=True)
    repo_id = push_to_hub(
        model_file,
        args.organization,
        args.repo_name,
        private=args.private,
        commit_message=args.commit_message,
        dry_run=args.dry_run,
        n_episodes=args.n_episodes,
        video_length=0 if args.no_render else args.n_timesteps,
        seed=args.seed,
        n_envs=args.n_envs,
        allow_text=_ask if sys.stdin.isatty() and not args.allow_text else args.allow_text,
        **loading,
    )
    if args.verbose and args.dry_run:
        print(
            f"Built {args.dry_run}/{repo_id.split('/')[1]} from {model_file}. Nothing was uploaded."
        )
    elif args.verbose:
        print(f"Pushed {model_file} to {constants.ENDPOINT}/{repo_id}")
