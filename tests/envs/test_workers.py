import subprocess
import sys
import threading
from pathlib import Path

import gymnasium
import pytest
from quick import ENVIRON

import zoo
from zoo import kernels
from zoo.envs import ids

UNGUARDED_SCRIPT = """
import gymnasium, numpy as np, psutil, zoo
from zoo.algos.power import PoWER

print("started")

class Note:
    pass

class Mine(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return np.zeros(1), {}
    def step(self, action):
        return np.zeros(1), float(action), True, False, {"note": Note()}
    def has_torch(self):
        return "torch" in __import__("sys").modules

class MyPoWER(PoWER):
    pass

gymnasium.register("Mine-v0", Mine)
zoo.register_algorithm("mine", MyPoWER)
env = zoo.make_env("Mine-v0", 2, n_processes=2)
env.reset()
assert isinstance(env.step(np.ones(2, int))[3][1]["note"], Note)
assert env.env_method("has_torch") == [True, False]
env.close()
open("mine.yml", "w").write("default: {policy: MlpPolicy, n_timesteps: 64, n_envs: 4}")
config = zoo.load_config("mine", "Mine-v0", conf_file="mine.yml")
print(zoo.compare([config], [1], n_episodes=2, verbose=0)[0]["mean"], psutil.Process().children())
"""


def test_a_script_with_no_guard_shares_its_own_classes_with_workers():
    Path("script.py").write_text(UNGUARDED_SCRIPT)
    command = [sys.executable, "-W", "error::DeprecationWarning:multiprocessing", "script.py"]
    result = subprocess.run(command, env=ENVIRON, capture_output=True, text=True, timeout=200)
    assert result.stdout == "started\n1.0 []\n", result.stderr


def test_settings_that_cannot_travel_stay_in_one_process():
    locked = zoo.EnvRecipe(env_id="Echo-v0", env_kwargs={"lock": threading.Lock()})
    assert zoo.make_env(locked, 200).n_processes == 1
    with pytest.raises(zoo.ZooError, match="cannot be sent to a worker"):
        zoo.make_env(locked, 2, n_processes=2)


def test_pools_follow_the_containers_quota(monkeypatch):
    monkeypatch.setenv("LOKY_MAX_CPU_COUNT", "1")  # joblib takes the least of this and the quota
    assert kernels._available_cores.__wrapped__() == 1


def test_a_missing_package_comes_with_its_command(cli, monkeypatch):
    monkeypatch.setattr(ids.util, "find_spec", lambda name: None)
    monkeypatch.delitem(gymnasium.registry, "FlappyBird-v0", raising=False)
    error = cli("train --env FlappyBird-v0", status=2)
    assert error.endswith("-m pip install --no-deps flappy-bird-gymnasium\n")
