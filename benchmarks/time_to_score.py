"""Wall-clock time to a fixed score: ForestPPO beside SB3's PPO, each with its shipped settings.

Both go through the same envs and may use every core. The clock starts before the envs are built.
Atari is scored on the last 100 training games. The other tasks play 10 greedy episodes, off the
clock, each time the step count has grown by a tenth.
"""

import argparse
import time
from statistics import geometric_mean, median

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

import zoo
from zoo.envs.normalizing import normalizer_state, restore_normalizer
from zoo.experiment.evaluation import SELECTION_SEED, play_episodes

# env id: (score, number of seeds)
TASKS = {
    "CartPole-v1": (475, 3),
    "LunarLander-v3": (200, 1),
    "FlappyBird-v0": (50, 1),
    "Breakout-ramNoFrameskip-v4": (50, 1),
}


class StopAtScore(BaseCallback):
    def __init__(self, recipe, target, patience):
        super().__init__()
        self.patience = patience
        self.recipe, self.target, self.next_check, self.reached = recipe, target, 1000, False
        self.env = None if recipe.is_atari else zoo.make_env(recipe, 10, training=False)
        self.started = time.perf_counter()

    def _on_rollout_start(self):
        if self.num_timesteps >= self.next_check:
            paused = time.perf_counter()
            self.next_check = self.num_timesteps * (1.1 if self.env else 1)
            self.reached = self.score() >= self.target
            self.started += time.perf_counter() - paused
        self.seconds = time.perf_counter() - self.started

    def _on_step(self):
        return not self.reached and self.seconds < self.patience

    def score(self):
        if self.env is None:
            return np.mean([episode["r"] for episode in self.model.ep_info_buffer] or [0])
        if normalizer := self.model.get_vec_normalize_env():
            restore_normalizer(self.env, normalizer_state(normalizer))
        episodes = play_episodes(self.model, self.env, SELECTION_SEED, True, 10)
        return np.mean([episode.score for episode in episodes])


def run(algo, env_id, target, seed, patience=np.inf, n_timesteps=None):
    config = zoo.load_config(algo, env_id, seed=seed, n_timesteps=n_timesteps)
    stop = StopAtScore(config.recipe, target, patience)
    options = zoo.TrainingOptions(log_folder="logs/time_to_score", eval_freq=0, verbose=0)
    zoo.train(config, options, [stop])
    return stop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, help="per task; the default is 3 on CartPole, else 1")
    parser.add_argument(
        "--patience", type=float, default=np.inf, help="seconds until a run gives up"
    )
    args = parser.parse_args()
    algos, ratios = ("forest_ppo", "ppo"), []
    for algo in algos:  # imports and Numba's cache load once, off the clock
        run(algo, "CartPole-v1", np.inf, 0, n_timesteps=5000)
    print("| Task | Score | ForestPPO | PPO | Ratio |\n|---|---|---|---|---|")
    for env_id in args.envs:
        (target, n_seeds), seconds, cells = TASKS[env_id], [], []
        for algo in algos:
            runs = [
                run(algo, env_id, target, 101 * (k + 1), args.patience)
                for k in range(args.seeds or n_seeds)
            ]
            seconds.append(median(each.seconds for each in runs))
            steps = median(each.num_timesteps for each in runs)
            missed = "" if all(each.reached for each in runs) else ", not reached"
            cells.append(f"{seconds[-1]:.1f} s, {steps / 1000:.0f}k steps{missed}")
        ratios.append(seconds[1] / seconds[0])
        cells.append(f"{'over ' if missed else ''}{ratios[-1]:.1f}x")
        print(f"| {env_id} | {target} | {' | '.join(cells)} |", flush=True)
    print(f"Geometric mean: {geometric_mean(ratios):.1f}x")


if __name__ == "__main__":
    main()
