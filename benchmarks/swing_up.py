"""Which way the Pendulum agents named as arguments swing up, and how often they stay there."""

import sys

import numpy as np

import zoo

N_EPISODES, UPRIGHT = 200, 0.95


def main():
    for path in sys.argv[1:]:
        seen = []
        with zoo.load_agent(path, n_envs=N_EPISODES) as agent:
            list(agent.play(N_EPISODES, on_decision=lambda x, _, seen=seen: seen.append(x.copy())))
        cosines, sines, _ = np.transpose(seen, (2, 0, 1))
        # The side on which it last was level with its pivot is the side by which it came up.
        last_low = len(cosines) - 1 - (cosines[::-1] < 0).argmax(axis=0)
        by_left = sines[last_low, np.arange(N_EPISODES)] > 0
        starts_low, is_up = cosines[0] < 0, cosines[-1] > UPRIGHT
        left, right = ((is_up & side)[starts_low].mean() for side in (by_left, ~by_left))
        print(f"{path}: of the low starts, {left:.0%} end upright by the left, {right:.0%} right")


if __name__ == "__main__":
    main()
