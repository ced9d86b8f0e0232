"""Ten million steps of Breakout: does the cost of a step grow with the forest?"""

import argparse
import time

import numpy as np

import zoo
from zoo.cli.arguments import whole_number
from zoo.experiment.callbacks import Every
from zoo.experiment.threads import use_threads


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=whole_number(10), default=10_000_000)
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--num-threads", type=int, default=-1)
    args = parser.parse_args()
    use_threads(args.num_threads)
    marks = [(time.perf_counter(), time.process_time())]

    def report():
        marks.append((time.perf_counter(), time.process_time()))
        wall, cpu = np.subtract(marks[-1], marks[-2])
        model = tenth.model
        score = np.mean([episode["r"] for episode in model.ep_info_buffer])
        print(
            f"{model.num_timesteps:>12,} steps: {wall:.0f} s ({cpu:.0f} s of CPU in the main "
            f"process), {len(model.policy.forest)} trees, score {score:.1f}",
            flush=True,
        )

    tenth = Every(args.n // 10, report)
    config = zoo.load_config(
        "forest_ppo", "Breakout-ramNoFrameskip-v4", n_timesteps=args.n, seed=args.seed
    )
    zoo.train(config, zoo.TrainingOptions("logs/long_run", eval_freq=0, verbose=0), [tenth])
    durations = np.diff(marks, axis=0)
    wall, cpu = durations[-1] / durations[0]
    print(f"Last tenth / first tenth: {wall:.2f} by the clock, {cpu:.2f} in CPU time")


if __name__ == "__main__":
    main()
