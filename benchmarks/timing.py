"""What the speed benchmarks share."""

import subprocess
import sys
import time
from contextlib import suppress
from functools import cache

import ale_py
import numpy as np
import psutil


def best_seconds(function, repeats=3, calls=1):
    """The least time per call, over `repeats` rounds of `calls` calls."""
    rounds = []
    for _ in range(repeats):
        started = time.perf_counter()
        for _ in range(calls):
            function()
        rounds.append((time.perf_counter() - started) / calls)
    return min(rounds)


def command_seconds(command, module="zoo", **kwargs):
    arguments = [sys.executable, "-m", module, *command.split()]
    return best_seconds(
        lambda: subprocess.run(arguments, check=True, capture_output=True, **kwargs), 1
    )


def command_cost(command):
    """Seconds, and the peak bytes of the whole process tree, counting shared pages once."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen(
        [sys.executable, "-m", "zoo", *command.split()], stdout=subprocess.DEVNULL
    )
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(
                peak, sum(each.memory_full_info().pss for each in [process, *process.children()])
            )
        with suppress(psutil.TimeoutExpired):
            process.wait(0.25)
    assert process.returncode == 0, command
    return time.perf_counter() - started, peak


def bare_steps_per_second(recipe, n_steps=5000):
    """One unwrapped env of the recipe, on one core, with actions drawn beforehand."""
    env = recipe.spec.make(**recipe.make_kwargs).unwrapped
    env.reset(seed=0)
    actions = [env.action_space.sample() for _ in range(n_steps)]

    def play():
        for action in actions:
            if any(env.step(action)[2:4]):
                env.reset()

    return n_steps / best_seconds(play)


@cache
def _breakout():
    ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)
    ale = ale_py.ALEInterface()
    ale.setInt("frame_skip", 4)
    ale.setFloat("repeat_action_probability", 0)
    ale.loadROM(ale_py.roms.get_rom_path("breakout"))
    return ale, np.random.default_rng(0)


def emulator_steps_per_second(for_seconds):
    """Random play of Breakout on one core, with nothing but `act` and `getRAM`."""
    (ale, rng), steps, seconds = _breakout(), 0, 0
    actions = ale.getMinimalActionSet()
    while seconds < for_seconds:
        action, started = actions[rng.integers(len(actions))], time.perf_counter()
        ale.act(action)
        ale.getRAM()
        steps, seconds = steps + 1, seconds + time.perf_counter() - started
        if ale.game_over():
            ale.reset_game()  # off the clock: random play resets far more often than an agent does
    return steps / seconds
