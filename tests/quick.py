"""Small settings under which each algorithm does something useful in a second or two."""

import json
import os
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import numpy as np
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.vec_env import DummyVecEnv

import zoo

ROOT = Path(__file__).parents[1]
ENVIRON = os.environ | {
    "PYTHONPATH": f"{ROOT}{os.pathsep}{ROOT / 'tests'}",
    "PYTHONUNBUFFERED": "1",
}
LEARNERS = [name for name in zoo.ALGORITHMS if name != "tree"]  # a tree is distilled
SMALL = {"learning_rate": 0.02, "policy_kwargs": {"net_arch": [16]}}
OFF_POLICY = {"train_freq": 8, "batch_size": 32, "learning_rate": 0.01, "buffer_size": 5000}
OFF_POLICY["policy_kwargs"] = {"net_arch": [32]}
NOISE = NormalActionNoise(np.zeros(1), np.full(1, 0.3))
BOX_ONLY = ("sac", "td3", "ddpg", "tqc", "crossq")
QUICK = {
    "ppo": {"n_steps": 64, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01},
    "forest_ppo": {"n_steps": 64, "iters": 4},
    "pg_boost": {"n_steps": 32},
    "greedy_clone": {"n_steps": 64},
    "dist_matching": {"n_steps": 64},
    "greedy_forest": {"n_steps": 64},
    "acer": {"n_steps": 32, "learning_starts": 100, "replay_ratio": 1, **SMALL},
    "critic_aware_ac": {"n_steps": 32, "learning_starts": 100, "batch_size": 64, **SMALL},
    "reinforce": {"n_episodes": 32, **SMALL},
    "vpg": {"n_steps": 32, "n_critic_updates": 2, **SMALL},
    "power": {"population": 8, "n_starts": 2},
    "hireps": {"population": 8, "n_starts": 4},
    "maskable_ppo": {"n_steps": 64, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01},
    "a2c": {"n_steps": 16, **SMALL},
    "dqn": {"train_freq": 8, "buffer_size": 1000, **SMALL},
    "sac": {
        "train_freq": 4,
        "batch_size": 32,
        "ent_coef": 0.05,
        "learning_rate": 0.01,
        "policy_kwargs": {"net_arch": [64]},
    },
    "td3": OFF_POLICY | {"learning_rate": 0.003, "action_noise": NOISE},
    "ddpg": OFF_POLICY | {"learning_rate": 0.003, "action_noise": NOISE},
    "tqc": OFF_POLICY | {"ent_coef": 0.05, "policy_kwargs": {"net_arch": [32], "n_quantiles": 5}},
    "crossq": OFF_POLICY | {"ent_coef": 0.05, "policy_delay": 1},
    "qrdqn": {"train_freq": 8, **SMALL, "policy_kwargs": {"net_arch": [16], "n_quantiles": 5}},
    "ppo_lstm": {
        "n_steps": 64,
        "batch_size": 256,
        "n_epochs": 3,
        "learning_rate": 0.02,
        "policy_kwargs": {"net_arch": [], "lstm_hidden_size": 8, "enable_critic_lstm": False},
    },
    "trpo": {"n_steps": 64, "n_critic_updates": 1, "target_kl": 0.1, **SMALL},
    "ars": {"n_delta": 8, "delta_std": 0.3, "zero_policy": False},
}


def launch(command, **kwargs):
    """`zoo COMMAND` in a process group of its own."""
    arguments = [sys.executable, "-m", "zoo", *command.split()]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True, "env": ENVIRON}
    return subprocess.Popen(arguments, start_new_session=True, **pipes | kwargs)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return result


def cue_for(algo):
    return "BoxCue-v0" if algo in BOX_ONLY else "Cue-v0"


def build(algo, env=None, policy="MlpPolicy", **options):
    policy = policy.replace("Policy", "LstmPolicy") if algo == "ppo_lstm" else policy
    env = env or ("Pendulum-v1" if algo in BOX_ONLY else "CartPole-v1")
    env = zoo.make_env(env, 4, n_processes=1) if isinstance(env, str) else env
    return zoo.get_algorithm(algo)(policy, env, **{"seed": 0} | QUICK[algo] | options)


def score(model, env, n_episodes=20):
    """The mean return on the same episodes every time."""
    env = zoo.make_env(env) if isinstance(env, str) else DummyVecEnv([lambda: env])
    env.seed(0)
    return evaluate_policy(model, env, n_episodes, warn=False)[0]


def assert_same_parameters(one, other):
    def plain(value):
        if isinstance(value, dict):
            return {key: plain(item) for key, item in value.items()}
        return value.numpy() if hasattr(value, "numpy") else value

    np.testing.assert_equal(plain(one.get_parameters()), plain(other.get_parameters()))


def edit_manifest(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest)
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)
