"""Action masks: what they cost in speed, and ForestPPO beside MaskablePPO at equal CPU time.

    python -m benchmarks.masks [module:Env-v0]

Everything runs on one core, with the `default` entries.
"""

import argparse
import time

import gymnasium
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import ConvertCallback

import zoo
from zoo.experiment.evaluation import mean_score
from zoo.experiment.threads import use_threads

N_STEPS, N_EPISODES = 200_000, 500


class Harbour(gymnasium.Env):
    """Give each ship a free berth that is long enough, or send it away. It pays once."""

    LENGTHS = np.linspace(0.35, 1, 6)
    observation_space, action_space = spaces.Box(0, 20, (9,)), spaces.Discrete(7)

    def __init__(self, is_masked=True):
        if not is_masked:
            self.action_masks = None

    def action_masks(self):
        return self.legal

    def next_ship(self):
        self.length, self.fee = self.np_random.random(2)
        self.stay = self.np_random.integers(2, 20)
        self.legal = np.append((self.busy == 0) & (self.length <= self.LENGTHS), True)
        return np.float32([self.length, self.fee, self.stay, *self.busy])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.busy = np.zeros(6)
        return self.next_ship(), {}

    def step(self, action):
        is_moored = action < 6 and self.legal[action]
        if is_moored:
            self.busy[action] = self.stay
        reward, self.busy = self.fee * is_moored, np.maximum(self.busy - 1, 0)
        return self.next_ship(), reward, False, False, {}


gymnasium.register("Harbour-v0", Harbour, max_episode_steps=100)


def train(algo, env_id, seed, n_steps, seconds=np.inf, **env_kwargs):
    config = zoo.load_config(algo, env_id, n_timesteps=n_steps, seed=seed, env_kwargs=env_kwargs)
    options = zoo.TrainingOptions(log_folder="logs/masks", eval_freq=0, verbose=0)
    started = time.process_time()
    in_time = ConvertCallback(lambda *_: time.process_time() - started < seconds)
    result = zoo.train(config, options, [in_time])
    return result, time.process_time() - started


def score(result, seed):
    with zoo.load_agent(result.run.final_model, 50) as agent:
        return mean_score(list(agent.play(N_EPISODES, seed)))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("env", nargs="?", default="Harbour-v0")
    env_id = parser.parse_args().env
    use_threads(1)
    for algo in ("forest_ppo", "maskable_ppo"):  # imports and Numba's cache, off the clock
        train(algo, env_id, 0, 5000)
    print("| Seed | CPU seconds | ForestPPO | MaskablePPO | Its steps |\n|---|---|---|---|---|")
    for seed in (101, 202, 303):
        forest, seconds = train("forest_ppo", env_id, seed, N_STEPS)
        network, _ = train("maskable_ppo", env_id, seed, N_STEPS, seconds)
        scores = f"{score(forest, seed):.1f} | {score(network, seed):.1f}"
        print(
            f"| {seed} | {seconds:.0f} | {scores} | {network.model.num_timesteps:,} |", flush=True
        )
    pairs = [
        [train("forest_ppo", "Harbour-v0", 0, 16_000, is_masked=x)[1] for x in (True, False)]
        for _ in range(12)
    ]
    cost = 1 - np.median([plain / masked for masked, plain in pairs])
    print(f"On Harbour, masks cost {cost:.1%} of the training speed.")


if __name__ == "__main__":
    main()
