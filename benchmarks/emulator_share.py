"""The main command's speed as a share of the bare emulator's on every core, and its peak memory.

The whole command is timed: start-up, evaluation and saving included. Machines drift, so every 20
seconds it is suspended while the bare emulator is timed, with nothing but `act` and `getRAM`.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import numpy as np
import psutil

from benchmarks.timing import emulator_steps_per_second
from zoo.cli.arguments import whole_number
from zoo.kernels import get_num_threads

COMMAND = "train.py --algo forest_ppo --env Breakout-ramNoFrameskip-v4 -f logs/emulator_share"
BARE_SECONDS, SECONDS_BETWEEN = 0.7, 20


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=whole_number(1), default=1_000_000)
    parser.add_argument("--seed", default="101")
    args = parser.parse_args()
    command = [sys.executable, *COMMAND.split(), "-n", str(args.n), "--seed", args.seed]

    bare, peak, seconds, tree = [], 0, 0, []
    with ProcessPoolExecutor(get_num_threads()) as pool:
        process = None
        while process is None or process.poll() is None:
            with suppress(psutil.NoSuchProcess):
                for each in tree:
                    each.suspend()
            bare.append(
                sum(pool.map(emulator_steps_per_second, [BARE_SECONDS] * get_num_threads()))
            )
            with suppress(psutil.NoSuchProcess):
                for each in tree:
                    each.resume()
            started = time.perf_counter()
            process = process or psutil.Popen(command)
            while process.poll() is None and time.perf_counter() - started < SECONDS_BETWEEN:
                with suppress(psutil.Error, subprocess.TimeoutExpired):
                    tree = [process, *process.children(recursive=True)]
                    peak = max(peak, sum(each.memory_info().rss for each in tree))
                    process.wait(timeout=2)
            seconds += time.perf_counter() - started

    speed, mean = args.n / seconds, np.mean(bare)
    print(f"Bare emulator: {mean:,.0f} steps/s ({min(bare):,.0f} to {max(bare):,.0f})")
    print(f"Command: {seconds:.0f} s, {speed:,.0f} steps/s, {speed / mean:.1%} of the emulator")
    print(f"Peak resident memory, summed over processes: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
