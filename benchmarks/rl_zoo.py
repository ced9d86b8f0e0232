"""The same file of settings, trained by RL Zoo's `train` and by ours.

Each cell is the mean of the first ten training episodes, and of the last ten.

It needs `make test`'s environment, which has RL Zoo.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import yaml
from stable_baselines3.common.monitor import load_results

SMALL = {"policy": "MlpPolicy", "learning_rate": 2e-3, "policy_kwargs": "dict(net_arch=[64, 64])"}
PENDULUM = SMALL | {"n_timesteps": 8000, "gamma": 0.98, "batch_size": 64, "learning_starts": 500}
NOISY = PENDULUM | {"noise_type": "normal", "noise_std": 0.1}
QUANTILES = SMALL | {"n_timesteps": 20_000, "train_freq": 256, "gradient_steps": 128}
QUANTILES |= {"target_update_interval": 10, "exploration_fraction": 0.3, "batch_size": 64}
QUANTILES["policy_kwargs"] = "dict(net_arch=[128, 128], n_quantiles=10)"
MEMORY = {"policy": "MlpLstmPolicy", "n_timesteps": 12_000, "n_steps": 256, "batch_size": 256}
MEMORY |= {"learning_rate": 3e-3, "policy_kwargs": "dict(net_arch=[32], lstm_hidden_size=16)"}
TASKS = {
    "td3": ("Pendulum-v1", NOISY),
    "ddpg": ("Pendulum-v1", NOISY),
    "tqc": ("Pendulum-v1", PENDULUM | {"n_timesteps": 6000}),
    "crossq": ("Pendulum-v1", PENDULUM | {"n_timesteps": 6000}),
    "qrdqn": ("CartPole-v1", QUANTILES),
    "ppo_lstm": ("CartPole-v1", MEMORY),
}


def first_and_last(program, algo, seed):
    env_id, entry = TASKS[algo]
    with tempfile.TemporaryDirectory() as folder:
        (settings := Path(folder, "settings.yml")).write_text(yaml.safe_dump({env_id: entry}))
        flags = f"--algo {algo} --env {env_id} --seed {seed} --eval-freq -1 --verbose 0"
        command = [sys.executable, "-m", *program.split(), *flags.split(), "--conf-file", settings]
        one_thread = os.environ | {"OMP_NUM_THREADS": "1"}
        subprocess.run(command, cwd=folder, env=one_thread, check=True, stdout=subprocess.DEVNULL)
        returns = load_results(str(Path(folder, "logs", algo, f"{env_id}_1"))).r
    return f"{returns[:10].mean():.0f} to {returns[-10:].mean():.0f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--algos", nargs="+", default=list(TASKS), choices=TASKS)
    parser.add_argument("--seed", type=int, default=101)
    args = parser.parse_args()
    print("| Algorithm | Env | RL Zoo | Forest Zoo |\n|---|---|---|---|")
    for algo in args.algos:
        scores = [first_and_last(each, algo, args.seed) for each in ("rl_zoo3.train", "zoo train")]
        print(f"| `{algo}` | {TASKS[algo][0]} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    main()
