"""CPU time to a fixed score, on one core: ForestPPO beside PPO or SAC from SB3 and from SBX.

All go through the same envs, with the shipped entries. Each first makes a short run off the clock,
to compile. Atari is scored on the last 100 training games. The other tasks play 10 greedy episodes,
off the clock, each time the step count has grown by a tenth.
"""

import argparse
import os
import time
from contextlib import closing
from statistics import median

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.evaluation import evaluate_policy

import zoo
from zoo.envs.normalizing import normalizer_state, restore_normalizer
from zoo.experiment.evaluation import SELECTION_SEED
from zoo.experiment.threads import use_threads

# env id: (score, the peers' algorithm)
TASKS = {
    "CartPole-v1": (475, "ppo"),
    "Pendulum-v1": (-200, "sac"),
    "LunarLander-v3": (200, "ppo"),
    "FlappyBird-v0": (50, "ppo"),
    "Breakout-ramNoFrameskip-v4": (50, "ppo"),
}
WARM_UP_STEPS = {"forest_ppo": 5000, "ppo": 2000, "sac": 150}


class StopAtScore(BaseCallback):
    def __init__(self, recipe, target, patience):
        super().__init__()
        self.target, self.patience, self.next_check, self.reached = target, patience, 1000, False
        self.env = None if recipe.is_atari else zoo.make_env(recipe, 10, training=False)
        self.started = time.process_time()

    def _on_rollout_start(self):
        if self.num_timesteps >= self.next_check:
            paused = time.process_time()
            self.next_check = self.num_timesteps * (1.1 if self.env else 1)
            self.reached = self.score() >= self.target
            self.started += time.process_time() - paused
        self.seconds = time.process_time() - self.started

    def _on_step(self):
        return not self.reached and self.seconds < self.patience

    def score(self):
        if self.env is None:
            return np.mean([episode["r"] for episode in self.model.ep_info_buffer] or [0])
        if normalizer := self.model.get_vec_normalize_env():
            restore_normalizer(self.env, normalizer_state(normalizer))
        self.env.seed(SELECTION_SEED)
        return evaluate_policy(self.model, self.env, 10)[0]


def run(kind, algo, env_id, seed, target=np.inf, patience=np.inf, n_timesteps=None):
    config = zoo.load_config(algo, env_id, seed=seed, n_timesteps=n_timesteps)
    stop = StopAtScore(config.recipe, target, patience)
    with closing(zoo.make_env(config.recipe, config.n_envs, n_processes=1)) as env:
        kind(config.policy, env, seed=seed, **config.options).learn(config.n_timesteps, stop)
    return stop


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--envs", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 202, 303])
    parser.add_argument("--patience", type=float, default=np.inf, help="seconds for a run at most")
    args = parser.parse_args()
    use_threads(1)
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})  # JAX has no setting for its threads
    os.environ["JAX_COMPILATION_CACHE_DIR"] = "logs/jax_cache"  # as Numba has one
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    import sbx

    print("| Task | Score | ForestPPO | SB3 | SBX | Lead over the faster |\n" + "|---" * 6 + "|")
    for env_id in args.envs:
        (target, peer), seconds, cells = TASKS[env_id], [], []
        kinds = [zoo.ForestPPO, zoo.get_algorithm(peer), getattr(sbx, peer.upper())]
        for kind, algo in zip(kinds, ["forest_ppo", peer, peer], strict=True):
            run(kind, algo, env_id, 0, n_timesteps=WARM_UP_STEPS[algo])
            runs = [run(kind, algo, env_id, seed, target, args.patience) for seed in args.seeds]
            seconds.append(median(each.seconds for each in runs))
            cells.append("; ".join(f"{'' if x.reached else '>'}{x.seconds:.1f}" for x in runs))
        lead = min(seconds[1:]) / seconds[0]
        print(f"| {env_id} | {target} | {' | '.join(cells)} | {lead:.1f}x |", flush=True)


if __name__ == "__main__":
    main()
