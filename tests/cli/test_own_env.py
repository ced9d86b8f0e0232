"""A user's env with a Dict observation, from a module in the working folder, through every command."""

import re
import sys
from pathlib import Path

import gymnasium
import pytest

MODULE = """
import gymnasium, numpy as np
from gymnasium import spaces

class Corridor(gymnasium.Env):
    metadata = {"render_modes": ["rgb_array"], "render_fps": 4}
    observation_space = spaces.Dict(place=spaces.Box(-3, 3, (1,)), goal=spaces.Discrete(2))
    action_space = spaces.Discrete(2)
    action_names = ("left", "right")

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = 0, int(self.np_random.integers(2))
        return {"place": np.float32([0]), "goal": self.goal}, {}

    def step(self, action):
        self.place += 2 * int(action) - 1
        seen = {"place": np.float32([self.place]), "goal": self.goal}
        return seen, float(self.place == 6 * self.goal - 3), abs(self.place) == 3, False, {}

    def render(self):
        return np.uint8(255) * (np.indices((7, 7, 3))[1] == self.place + 3)

gymnasium.register("my/Corridor-v0", Corridor, max_episode_steps=9)
"""
MINE = "--env my/Corridor-v0 --gym-packages corridor"


@pytest.fixture(autouse=True)
def _corridor():
    Path("corridor.py").write_text(MODULE)
    yield
    sys.modules.pop("corridor", None)
    gymnasium.registry.pop("my/Corridor-v0", None)


def test_forgetting_the_module_says_how_to_name_it(cli):
    assert "--gym-packages" in cli("train --algo forest_ppo --env my/Corridor-v0", status=2)


def test_every_command(cli):
    cli(f"train --algo forest_ppo {MINE} -n 2000")
    cli("train --resume logs/forest_ppo/my-Corridor-v0_1 -n 4000 --gym-packages corridor")
    assert "Mean reward: 1.00" in cli(f"enjoy {MINE} -n 30")
    report = cli(f"explain {MINE}")
    # After the first step the place tells the goal too, so either may come first.
    assert "goal: scrambling it costs" in "".join(
        report.split("alone and in pairs")[1].splitlines()[1:3]
    )
    assert re.search(r"(If |and) goal[=!]=\d\n", report)
    for command in (
        "record_video -n 5 -o a.mp4",
        "export -o a.c",
        "push_to_hub -orga me --dry-run -n 5",
    ):
        cli(f"{command} {MINE}")
    assert Path("hub/forest_ppo-my-Corridor-v0/replay.mp4").is_file()
    assert "--gym-packages corridor" in Path("hub/forest_ppo-my-Corridor-v0/README.md").read_text()
    assert "| 1 " in cli(f"benchmark {MINE}")
    cli(
        f"train --algo forest_ppo {MINE} -n 500 -optimize --n-trials 2 --n-final-seeds 0 --no-optim-plots"
    )
    assert "vpg" in cli(f"compare --algos vpg power {MINE} -n 500 --seeds 1")
    assert "forest_ppo" in cli("plot -x steps")
