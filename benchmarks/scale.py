"""The time and memory of a whole `train` command, as one size grows tenfold.

With `--pixels`, the replay algorithms on 50,000 steps of Pong instead.
"""

import argparse
import tempfile

import gymnasium
import numpy as np

from benchmarks.timing import command_cost
from zoo.reports.tables import markdown_table


class Sized(gymnasium.Env):
    def __init__(self, n_features, n_actions):
        self.observation_space = gymnasium.spaces.Box(0, 1, (n_features,))
        self.action_space = gymnasium.spaces.Discrete(n_actions)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.seen = self.np_random.random(self.observation_space.shape, np.float32)
        return self.seen, {}

    def step(self, action):
        reward = float(action == int(self.seen[0] * self.action_space.n))
        return self.reset()[0], reward, False, False, {}


gymnasium.register("Sized-v0", Sized, max_episode_steps=100)
USUAL = {"steps": 30_000, "envs": 16, "features": 100, "actions": 6}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--pixels", nargs="*", choices=["acer", "critic_aware_ac"])
    pixels, commands = parser.parse_args().pixels, {}
    if pixels is not None:
        for algo in pixels or ["acer", "critic_aware_ac"]:
            commands[algo, "Pong pixels"] = "--env PongNoFrameskip-v4 -n 5e4"
    for algo in ("forest_ppo", "acer") if pixels is None else ():
        for grown in (None, *USUAL):
            size = {name: value * (10 if name == grown else 1) for name, value in USUAL.items()}
            commands[algo, f"10x {grown}" if grown else "usual"] = (
                "--env Sized-v0 --gym-packages benchmarks.scale -n {steps} -params n_envs:{envs} "
                "--env-kwargs n_features:{features} n_actions:{actions}"
            ).format(**size)
    rows = []
    for (algo, size), flags in commands.items():
        with tempfile.TemporaryDirectory() as folder:
            seconds, peak = command_cost(
                f"train --algo {algo} --seed 1 --eval-freq 0 -f {folder} {flags}"
            )
        rows.append({"algorithm": algo, "size": size, "seconds": seconds, "peak GB": peak / 1e9})
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
