"""How fast experience is collected: our network algorithms beside SB3's PPO, and PoWER beside ARS.

The networks are 2 x 64 with tanh, and every algorithm gets the same 8 envs in one process. Only
collection is timed, except that PoWER and ARS are timed whole.
"""

import time

import torch
from stable_baselines3.common.callbacks import BaseCallback

import zoo
from zoo.experiment.threads import use_threads
from zoo.reports.tables import markdown_table

NETWORK = {"policy_kwargs": {"net_arch": [64, 64], "activation_fn": torch.nn.Tanh}}
OPTIONS = {
    "ppo": {"n_steps": 128, "n_epochs": 1, "batch_size": 1024},
    "acer": {"replay_ratio": 0},
    "critic_aware_ac": {"n_value_updates": 1, "n_policy_updates": 1},
    "reinforce": {},
    "vpg": {"n_steps": 128},
}


class CollectionClock(BaseCallback):
    seconds = 0.0

    def _on_rollout_start(self):
        self.started = time.perf_counter()

    def _on_rollout_end(self):
        self.seconds += time.perf_counter() - self.started

    def _on_step(self):
        return True


def collection_rate(algo, env_id):
    env, clock = zoo.make_env(env_id, 8, n_processes=1), CollectionClock()
    options = OPTIONS[algo] | NETWORK | {"learning_rate": 0.0, "seed": 0, "device": "cpu"}
    model = zoo.get_algorithm(algo)("MlpPolicy", env, **options).learn(8192, clock, None)
    return model.num_timesteps / clock.seconds


def search_rate(algo, env_id):
    """With the shipped settings. ARS plays one episode at a time, so more envs would idle."""
    config = zoo.load_config(algo, env_id, n_timesteps=30_000, seed=0)
    env = zoo.make_env(env_id, config.n_envs, n_processes=1)
    model, started = (
        zoo.get_algorithm(algo)(config.policy, env, **config.options),
        time.perf_counter(),
    )
    return model.learn(config.n_timesteps).num_timesteps / (time.perf_counter() - started)


def main():
    use_threads(1)
    rows = []
    for rate_of, algos, env_ids in (
        (collection_rate, list(OPTIONS), ("CartPole-v1", "FlappyBird-v0")),
        (search_rate, ["ars", "power"], ("CartPole-v1", "Pendulum-v1")),
    ):
        for env_id in env_ids:
            rounds = [[rate_of(algo, env_id) for algo in algos] for _ in range(3)]
            rates = [max(each) for each in zip(*rounds, strict=True)]
            rows += [
                {"env": env_id, "algorithm": algo, "steps/s": round(rate), "lead": rate / rates[0]}
                for algo, rate in zip(algos, rates, strict=True)
            ]
    print(markdown_table(rows))


if __name__ == "__main__":
    main()
