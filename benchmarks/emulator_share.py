"""The main command's speed as a share of the bare emulator's on every core, and its peak memory.

The whole command is timed: start-up, evaluation and saving included. The bare emulator is timed
before and after it, playing at random with nothing but `act` and `getRAM`.
"""

import argparse
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress

import ale_py
import numpy as np
import psutil

from zoo.cli.arguments import whole_number
from zoo.kernels import get_num_threads

BARE_SECONDS = 10


def bare_steps_per_second(seed):
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("frame_skip", 4)
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(ale_py.roms.get_rom_path("breakout"))
    actions, started = ale.getMinimalActionSet(), time.perf_counter()
    for steps, choice in enumerate(np.random.default_rng(seed).integers(4, size=10**6).tolist(), 1):
        ale.act(actions[choice])
        ale.getRAM()
        if ale.game_over():
            paused = time.perf_counter()  # random play resets far more often than an agent does
            ale.reset_game()
            started += time.perf_counter() - paused
        if (elapsed := time.perf_counter() - started) > BARE_SECONDS:
            return steps / elapsed


def bare_on_every_core():
    with ProcessPoolExecutor(get_num_threads()) as pool:
        return sum(pool.map(bare_steps_per_second, range(get_num_threads())))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-n", type=whole_number(1), default=1_000_000)
    parser.add_argument("--seed", default="101")
    args = parser.parse_args()
    command = "train.py --algo forest_ppo --env Breakout-ramNoFrameskip-v4 -f logs/emulator_share"

    before, peak, started = bare_on_every_core(), 0, time.perf_counter()
    process = psutil.Popen(
        [sys.executable, *command.split(), "-n", str(args.n), "--seed", args.seed]
    )
    while process.poll() is None:
        with suppress(psutil.Error, subprocess.TimeoutExpired):
            tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in tree))
            process.wait(timeout=0.5)
    seconds, after = time.perf_counter() - started, bare_on_every_core()

    speed, bare = args.n / seconds, (before + after) / 2
    print(f"Bare emulator: {before:,.0f} steps/s before, {after:,.0f} after")
    print(f"Command: {seconds:.0f} s, {speed:,.0f} steps/s, {speed / bare:.0%} of the emulator")
    print(f"Peak resident memory, summed over processes: {peak / 1e9:.2f} GB")


if __name__ == "__main__":
    main()
