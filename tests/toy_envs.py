"""Small envs with known answers."""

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

    def __init__(self, fault=None, fault_at=50, reward=1.0):
        self.fault, self.fault_at, self.reward, self.steps = fault, fault_at, reward, 0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.steps += 1
        fault = self.fault if self.steps == self.fault_at else None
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


def dict_cue():
    space = spaces.Dict(colour=spaces.Discrete(3), noise=UNIT)
    shown = [{"colour": colour, "noise": np.zeros(1, np.float32)} for colour in (0, 2)]
    return Cue(space, shown=shown)


gymnasium.register("Cue-v0", Cue)
gymnasium.register("DictCue-v0", dict_cue)
gymnasium.register("BoxCue-v0", lambda: Cue(action_space=spaces.Box(2, 6, (1,)), best=[[3], [5]]))
gymnasium.register("Constant-v0", Constant, max_episode_steps=10)
gymnasium.register("Endless-v0", Constant)
gymnasium.register("Counter-v0", Counter)
gymnasium.register("Unbounded-v0", lambda: Cue(action_space=spaces.Box(-np.inf, np.inf, (1,))))
gymnasium.register("Offset-v0", lambda: Cue(action_space=spaces.Discrete(2, start=1)))
