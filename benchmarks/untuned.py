"""ForestPPO with the `default` entry alone, and on Atari with its one entry for every game.

A score is the mean of the last 100 training episodes, on one core. Each finished run adds a row to
`untuned.csv`; runs that it has are skipped, so delete it to start again. The table is printed last.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd

import zoo
from zoo.config.entries import shipped_file
from zoo.config.files import read_hyperparams
from zoo.config.resolving import config_from_entry
from zoo.display import score_text
from zoo.experiment.threads import use_threads
from zoo.reports.tables import markdown_table

RESULTS = Path(__file__).with_suffix(".csv")
COLUMNS = ["env", "steps", "seed", "score", "cpu_seconds"]
STEPS = {
    "Taxi-v4": 300_000,
    "MiniGrid-MultiRoom-N4-S5-v0": 500_000,
    "MiniGrid-KeyCorridorS3R3-v0": 500_000,
    "LunarLanderContinuous-v3": 1_000_000,
    "BipedalWalker-v3": 2_000_000,
    "Swimmer-v5": 1_000_000,
    "Hopper-v5": 1_000_000,
    "Walker2d-v5": 1_000_000,
    "HalfCheetah-v5": 1_000_000,
    "Ant-v5": 1_000_000,
    "CartPole-v1": 100_000,
    "Pendulum-v1": 100_000,
    "MountainCar-v0": 200_000,
    "MountainCarContinuous-v0": 100_000,
    "LunarLander-v3": 300_000,
    "FrozenLake8x8-v1": 200_000,
    "InvertedDoublePendulum-v5": 200_000,
    "Reacher-v5": 200_000,
    # No setting was chosen with these in view.
    "Acrobot-v1": 200_000,
    "FlappyBird-v0": 300_000,
    "MiniGrid-DoorKey-6x6-v0": 100_000,
    "InvertedPendulum-v5": 100_000,
    "Pusher-v5": 200_000,
    "Blackjack-v1": 100_000,
}
# Each game's weight, and the scores of random and of human play (Aitchison et al. 2022).
ATARI_5 = {
    "ALE/BattleZone-ram-v5": (0.3820, 2360, 37187.5),
    "ALE/DoubleDunk-ram-v5": (0.0679, -18.55, -16.4),
    "ALE/NameThisGame-ram-v5": (0.3108, 2292.35, 8049),
    "ALE/Phoenix-ram-v5": (0.1241, 761.4, 7242.6),
    "ALE/Qbert-ram-v5": (0.0805, 163.88, 13455),
}
ATARI = ["Breakout-ramNoFrameskip-v4", "Pong-ramNoFrameskip-v4", *ATARI_5]
STEPS |= dict.fromkeys(ATARI, 1_000_000)


def run(env_id, seed, folder):
    name = "atari_ram" if env_id in ATARI else "default"
    entry = read_hyperparams(shipped_file("forest_ppo"))[name] | {"n_timesteps": STEPS[env_id]}
    config, started = config_from_entry("forest_ppo", env_id, entry, seed, ()), time.process_time()
    result = zoo.train(config, zoo.TrainingOptions(folder, eval_freq=0, verbose=0))
    if result.stopped_by:
        raise SystemExit("interrupted")
    score = np.mean([episode["r"] for episode in result.model.ep_info_buffer])
    return [env_id, STEPS[env_id], seed, round(score, 3), round(time.process_time() - started)]


def table():
    results = pd.read_csv(RESULTS).sort_values("seed")
    return markdown_table(
        [
            {
                "Env": env_id,
                "Steps": f"{STEPS[env_id]:,}",
                "Mean": score_text(runs.score.mean()),
                "By seed": "; ".join(map(score_text, runs.score)),
                "CPU seconds": f"{runs.cpu_seconds.mean():.0f}",
            }
            for env_id in STEPS
            if len(runs := results[results.env == env_id])
        ]
    )


def atari_5():
    """An estimate of the median over 57 games, in percent of a human's score; NaN if one lacks."""
    scores = pd.read_csv(RESULTS).groupby("env").score.mean().reindex(ATARI_5).to_numpy()
    weights, random, human = np.array(list(ATARI_5.values())).T
    return np.prod((1 + (100 * (scores - random) / (human - random)).clip(0)) ** weights) - 1


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="*", default=list(STEPS), choices=STEPS, metavar="ID")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 202, 303])
    parser.add_argument("-f", "--log-folder", default="logs/untuned")
    args = parser.parse_args()
    use_threads(1)
    if not RESULTS.exists():
        pd.DataFrame(columns=COLUMNS).to_csv(RESULTS, index=False)
    for env_id in args.envs:
        for seed in args.seeds:
            if pd.read_csv(RESULTS).query("env == @env_id and seed == @seed").empty:
                row = pd.DataFrame([run(env_id, seed, args.log_folder)])
                row.to_csv(RESULTS, mode="a", header=False, index=False)
    print(table())
    print(f"\nAtari-5: {atari_5():.0f}")


if __name__ == "__main__":
    main()
