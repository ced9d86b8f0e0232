"""Envs of the kinds that users bring."""

import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces

BUFFER = np.zeros(2, np.float32)
SHAPES = {"sheet": (40, 30), "unit sheet": (70, 66)}
CLOCKS = {"seconds": (np.float64, 1.7e9), "nanoseconds": (np.int64, 17 * 10**17)}


class Echo(gymnasium.Env):
    """Repeat the bit that is shown, ten times. `quirk` makes one thing about that awkward."""

    action_space = spaces.Discrete(2)

    def __init__(self, quirk=None, wage=1.0, at=0, marker=None, **unused):
        self.quirk, self.wage, self.at, self.marker, self.unused = quirk, wage, at, marker, unused
        self.dtype, self.base = CLOCKS.get(quirk, (np.float32, 0))
        low, high = (0, 1) if quirk == "unit sheet" else (-4 * 10**18, 4 * 10**18)
        self.observation_space = spaces.Box(low, high, SHAPES.get(quirk, (2,)), self.dtype)
        self.lifetime = 0

    def show(self):
        self.bit = int(self.np_random.random() < 0.5)
        if self.quirk in SHAPES:
            sheet = np.full(SHAPES[self.quirk], 0.5, np.float32)
            sheet[3, 4], sheet[3, 5] = self.bit, 1 - self.bit
            return sheet
        noise = int(100 * self.np_random.random())
        noise += 10**5 * (self.quirk == "leap" and self.lifetime > self.at)
        noise += self.lifetime * (self.quirk == "creep")
        seen = np.array([self.base + self.bit, noise], self.dtype)
        if self.quirk == "one buffer":
            BUFFER[:] = seen
            return BUFFER
        return seen

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        if self.quirk == "old generator" and seed is not None:
            self.np_random = np.random.RandomState(seed % 2**32)
        self.left = 10
        return self.show(), {}

    def step(self, action):
        self.left, self.lifetime = self.left - 1, self.lifetime + 1
        reward = self.wage * (action == self.bit)
        if self.lifetime == self.at and self.quirk == "freak":
            reward = -1e7
        if self.lifetime == self.at and self.quirk == "hang":
            Path(self.marker).touch()
            time.sleep(600)
        is_over, cuts_itself = self.left == 0, self.quirk == "truncates"
        info = {"left": self.left}
        return self.show(), reward, is_over and not cuts_itself, is_over and cuts_itself, info


class Menu(gymnasium.Env):
    """Dearer dishes pay more, and some are off. Ordering one that is off raises."""

    SPACES = {  # noqa: RUF012
        "one": (spaces.Discrete(4), [4]),
        "several": (spaces.MultiDiscrete([3, 2]), [3, 2]),
        "bits": (spaces.MultiBinary(2), [2, 2]),
    }
    observation_space = spaces.Box(0, 1, (2,))
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}  # noqa: RUF012

    def __init__(self, kind="one", sold_out_at=None, render_mode=None):
        (self.action_space, self.sizes), self.sold_out_at = self.SPACES[kind], sold_out_at
        self.render_mode = render_mode

    def action_masks(self):
        return np.concatenate(self.offered) & (self.step_count != self.sold_out_at)

    def show(self):
        self.offered = [self.np_random.random(size) < 0.5 for size in self.sizes]
        for flags in self.offered:
            flags[self.np_random.integers(len(flags))] = True
        return self.np_random.random(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.show(), {}

    def step(self, action):
        orders = list(zip(self.offered, np.ravel(action).astype(int), strict=True))
        if not all(flags[order] for flags, order in orders):
            raise ValueError(f"{action} is off")
        reward = np.mean([order == np.flatnonzero(flags)[-1] for flags, order in orders])
        self.step_count += 1
        return self.show(), float(reward), False, self.step_count == 5, {}

    def render(self):
        return np.full((8, 8, 3), 40 * self.step_count, np.uint8)


class Robot(gymnasium.Env):
    """Nested observations, and an action with a tool to pick and a force to set. Best return: 1."""

    observation_space = spaces.Dict(
        job=spaces.Tuple([spaces.Discrete(3), spaces.Dict(weight=spaces.Box(0, 1, (1,)))]),
        noise=spaces.Box(0, 1, (2,)),
    )
    action_space = spaces.Dict(
        force=spaces.Box(0, 10, (1,)), grip=spaces.Tuple([spaces.Discrete(3, start=1)])
    )

    def action_masks(self):
        return np.arange(3) != (self.kind + 1) % 3

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.kind, numbers = int(self.np_random.integers(3)), self.np_random.random(3, np.float32)
        self.seen = {"job": (self.kind, {"weight": numbers[:1]}), "noise": numbers[1:]}
        return self.seen, {}

    def step(self, action):
        (tool,), force = action["grip"], action["force"][0]
        assert self.action_masks()[tool - 1]
        assert 0 <= force <= 10
        miss = abs(force - 2 - 6 * self.seen["job"][1]["weight"][0]) / 10
        return self.seen, float(tool - 1 == self.kind) - float(miss), True, False, {}


class Weary(gymnasium.RewardWrapper):
    """Pays less with every step of its life, and remembers which rewards it has seen."""

    def __init__(self, env, remembers=False):
        super().__init__(env)
        self.count, self.seen = 0, [] if remembers else None

    def reward(self, reward):
        self.count += 1
        if self.seen is not None:
            self.seen.append(reward)
        return reward / (1 + self.count / 50)


gymnasium.register("Echo-v0", Echo)
gymnasium.register("Menu-v0", Menu)
gymnasium.register("Robot-v0", Robot)
