"""Small envs with known answers."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

UNIT = spaces.Box(0, 1, (1,))


class Cue(gymnasium.Env):
    """Shows one of two cues, each with its own best action. Best return: 1."""

    def __init__(self, observation_space=None, action_space=None, shown=None, best=None):
        self.observation_space = observation_space or spaces.Box(0, 1, (2,))
        self.action_space = action_space or spaces.Discrete(2)
        self.shown = shown or [np.array([1, 0], np.float32), np.array([0, 1], np.float32)]
        self.best = best or [0, 1]

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(len(self.shown)))
        return self.shown[self.cue], {}

    def step(self, action):
        assert self.action_space.contains(action), action
        best = self.best[self.cue]
        if isinstance(self.action_space, spaces.Box):
            width = self.action_space.high - self.action_space.low.astype(float)
            reward = 1 - np.mean(np.abs(action - np.asarray(best)) / width)
        else:
            reward = np.mean(np.asarray(action) == best)
        return self.shown[self.cue], float(reward), True, False, {"is_success": reward > 0.9}


class Constant(gymnasium.Env):
    """One state and a reward of 1, for ever. `fault` happens at step `fault_at`."""

    observation_space = UNIT
    action_space = spaces.Discrete(2)

    def __init__(self, fault=None, fault_at=50, reward=1.0, marker=None):
        self.marker = marker
        self.fault, self.fault_at, self.reward, self.steps = fault, fault_at, reward, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps == self.fault_at else None
        if fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "die once" and not Path(self.marker).exists():
            Path(self.marker).touch()
            os.kill(os.getpid(), signal.SIGKILL)
        if fault == "stall once" and not Path(self.marker).exists():
            Path(self.marker).write_text(str(os.getpid()))
            time.sleep(600)
        if fault == "raise":
            raise RuntimeError("the toy broke")
        observation = np.full(1, np.nan if fault == "observation" else 0, np.float32)
        return observation, np.inf if fault == "reward" else self.reward, False, False, {}


class Counter(gymnasium.Env):
    """Counts to three in a buffer and an info dict that it reuses, as careless envs do."""

    observation_space = spaces.Box(0, 3, (1,))
    action_space = spaces.Discrete(2)

    def __init__(self):
        self.buffer, self.info = np.zeros(1, np.float32), {}

    def reset(self, *, seed=None, options=None):
        self.buffer[:] = 0
        return self.buffer, self.info

    def step(self, action):
        self.buffer += 1
        return self.buffer, 1.0, bool(self.buffer[0] == 3), False, self.info


class Doubled(gymnasium.RewardWrapper):
    def reward(self, reward):
        return 2 * reward


class Noted(gymnasium.Wrapper):
    def __init__(self, env, note):
        super().__init__(env)
        self.note = note


def dict_cue():
    space = spaces.Dict(colour=spaces.Discrete(3), noise=UNIT)
    shown = [{"colour": colour, "noise": np.zeros(1, np.float32)} for colour in (0, 2)]
    return Cue(space, shown=shown)


def picture(row, shape=(40, 40, 3)):
    image = np.zeros(shape, np.uint8)
    image[row : row + 2, 5:7] = 200
    return image


def box(low, high, dtype, shown):
    return spaces.Box(low, high, (1,), dtype), [np.array([value], dtype) for value in shown]


OBSERVATIONS = {
    "tiny": box(0, 1, np.float32, [1e-20, 2e-20]),
    "huge": box(-np.inf, np.inf, np.float64, [-1e300, 1e300]),
    "offset": box(10**15, 10**15 + 9, np.int64, [10**15 + 1, 10**15 + 2]),
    "bool": box(0, 1, np.bool_, [0, 1]),
    "image": (spaces.Box(0, 255, (40, 40, 3), np.uint8), [picture(20), picture(21)]),
    "discrete": (spaces.Discrete(50, start=-9), [30, -9]),
    "multi_discrete": (spaces.MultiDiscrete([3, 4]), [np.array([2, 0]), np.array([2, 3])]),
    "many_categories": (spaces.Discrete(60_000, start=-9), [31_000, 31_001]),
    "multi_binary": (spaces.MultiBinary(2), [np.int8([1, 0]), np.int8([1, 1])]),
    "colour": (dict_cue().observation_space, dict_cue().shown),
    "dict": (
        spaces.Dict(seen=spaces.Box(0, 255, (40, 40, 3), np.uint8), kind=spaces.Discrete(3)),
        [{"seen": picture(3), "kind": kind} for kind in (0, 2)],
    ),
}
ACTIONS = {
    "offset_discrete": (spaces.Discrete(9, start=3), [11, 3]),
    "multi_discrete": (spaces.MultiDiscrete([2, 3], start=[0, 5]), [[1, 5], [0, 7]]),
    "multi_binary": (spaces.MultiBinary([2, 1]), [[[1], [0]], [[0], [0]]]),
    "box": (spaces.Box(100, 900, (2, 1)), [[[300], [700]], [[600], [200]]]),
    "integer_box": (spaces.Box(0, 10, (1,), np.int64), [[2], [8]]),
}

gymnasium.register("Cue-v0", Cue)
gymnasium.register("DictCue-v0", dict_cue)
gymnasium.register("BoxCue-v0", lambda: Cue(action_space=spaces.Box(2, 6, (1,)), best=[[3], [5]]))
gymnasium.register("Constant-v0", Constant, max_episode_steps=10)
gymnasium.register("Endless-v0", Constant)
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Unbounded-v0", lambda: Cue(action_space=spaces.Box(-np.inf, np.inf, (1,))))
gymnasium.register("Offset-v0", lambda: Cue(action_space=spaces.Discrete(2, start=1)))
gymnasium.register("Worded-v0", lambda: Cue(spaces.Dict(a=spaces.Tuple([spaces.Text(3)]))))
gymnasium.register("Grid-v0", lambda: Cue(action_space=spaces.MultiDiscrete([[2, 2], [2, 2]])))
