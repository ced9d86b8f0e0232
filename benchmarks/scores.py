"""Train with the shipped settings and report the score.

    python -m benchmarks.scores forest_ppo CartPole-v1 5e4 --seeds 101 202 303

Atari is scored on the last 100 training games, everything else on 50 fresh episodes. The runs stay
in the log folder, where `zoo plot` finds them.
"""

import argparse
import time

import numpy as np

import zoo
from zoo.cli.arguments import Assignments, whole_number
from zoo.experiment.threads import use_threads


def score(config, log_folder):
    options = zoo.TrainingOptions(log_folder=log_folder, eval_freq=0, verbose=0)
    result = zoo.train(config, options)
    if result.stopped_by:
        raise SystemExit("interrupted")
    if config.recipe.is_atari:
        return np.mean([episode["r"] for episode in result.model.ep_info_buffer])
    with zoo.load_agent(result.run.final_model, n_envs=10) as agent:
        return np.mean([episode.score for episode in agent.play(50, config.seed)])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("algo")
    parser.add_argument("env")
    parser.add_argument("steps", type=whole_number(1))
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 202, 303])
    parser.add_argument("-params", action=Assignments)
    parser.add_argument("-f", "--log-folder", default="logs/scores")
    parser.add_argument("--num-threads", type=int, default=-1)
    args = parser.parse_args()
    use_threads(args.num_threads)
    scores, started = [], time.monotonic()
    for seed in args.seeds:
        config = zoo.load_config(
            args.algo, args.env, hyperparams=args.params, n_timesteps=args.steps, seed=seed
        )
        scores.append(score(config, args.log_folder))
    each = ", ".join(f"seed {seed}: {x:.1f}" for seed, x in zip(args.seeds, scores, strict=True))
    seconds = (time.monotonic() - started) / len(scores)
    print(f"{args.algo} {args.env} {args.steps:,} {args.params or ''}", end=" ")
    print(f"mean {np.mean(scores):.1f} ({each}), {seconds:.0f} s a run")


if __name__ == "__main__":
    main()
