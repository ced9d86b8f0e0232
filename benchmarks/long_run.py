"""Ten million steps of Breakout: does the cost of a step grow with the forest?

A machine's speed drifts over an hour, so the bare emulator is timed all along, off the clock.
"""

import argparse
import time

import numpy as np

import zoo
from benchmarks.timing import emulator_steps_per_second
from zoo.cli.arguments import whole_number
from zoo.experiment.callbacks import Every
from zoo.experiment.threads import use_threads

STEPS_BETWEEN_PROBES, PROBE_SECONDS = 5000, 0.02


class Stopwatch:
    """Laps of training, each with the bare emulator's seconds per step during it."""

    def __init__(self):
        self._started, self._bare = time.perf_counter(), []

    def probe(self):
        started = time.perf_counter()
        self._bare.append(1 / emulator_steps_per_second(PROBE_SECONDS))
        self._started += time.perf_counter() - started

    def lap(self):
        self.probe()
        lap = (time.perf_counter() - self._started, np.mean(self._bare))
        self._started, self._bare = time.perf_counter(), []
        return lap


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=whole_number(10), default=10_000_000)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--num-threads", type=int, default=-1)
    args = parser.parse_args()
    use_threads(args.num_threads)
    watch, costs = Stopwatch(), []

    def report():
        seconds, bare = watch.lap()
        costs.append((seconds, seconds / (bare * args.n / 10)))
        model = tenth.model
        score = np.mean([episode["r"] for episode in model.ep_info_buffer])
        print(
            f"{model.num_timesteps:>12,} steps: {seconds:.0f} s, {costs[-1][1]:.2f} times one "
            f"bare emulator's, {len(model.policy.forest)} trees, score {score:.1f}",
            flush=True,
        )

    tenth = Every(args.n // 10, report)
    config = zoo.load_config(
        "forest_ppo", "Breakout-ramNoFrameskip-v4", n_timesteps=args.n, seed=args.seed
    )
    options = zoo.TrainingOptions("logs/long_run", eval_freq=0, verbose=0)
    zoo.train(config, options, [Every(STEPS_BETWEEN_PROBES, watch.probe), tenth])
    clock, relative = np.divide(costs[-1], costs[0])
    print(f"Last tenth / first tenth: {clock:.2f} by the clock, {relative:.2f} beside the emulator")


if __name__ == "__main__":
    main()
