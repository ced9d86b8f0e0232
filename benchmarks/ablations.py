"""Each algorithm with one part changed at a time, through `zoo.compare`."""

import argparse

import zoo
from zoo.reports.tables import markdown_table

# name: (algorithm, env, steps, seeds, the change that each variant makes)
ABLATIONS = {
    "forest": (
        "forest_ppo",
        "LunarLander-v3",
        100_000,
        3,
        [
            {"n_pairs": 0},
            {"linear_step": 0},
            {"criterion": "abs"},
            {"criterion": "stddev"},
            {"decay": 0.99},
        ],
    ),
    "noise_hold": ("forest_ppo", "Swimmer-v5", 300_000, 2, [{"noise_hold": 0}]),
    "noise_hold_atari": ("forest_ppo", "ALE/BattleZone-ram-v5", 200_000, 3, [{"noise_hold": 0}]),
    "linear": ("forest_ppo", "HalfCheetah-v5", 200_000, 3, [{"linear_step": 0}]),
    "forest_atari": (
        "forest_ppo",
        "Breakout-ramNoFrameskip-v4",
        200_000,
        1,
        [{"n_pairs": 0}, {"noise_hold": 0}, {"max_entropy": None}],
    ),
    "acer": ("acer", "LunarLander-v3", 300_000, 3, [{"replay_ratio": 0}]),
    "critic_aware_ac": (
        "critic_aware_ac",
        "CartPole-v1",
        30_000,
        3,
        [{"importance_weights": False}, {"critic_aware": False}, {"anchor_coef": 0}],
    ),
    "vpg": ("vpg", "FlappyBird-v0", 1_000_000, 3, [{"normalize": False}]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=ABLATIONS)
    parser.add_argument("--n-jobs", type=int)
    args = parser.parse_args()
    algo, env_id, steps, n_seeds, changes = ABLATIONS[args.name]
    variants = [{}, *changes]
    configs = [
        zoo.load_config(algo, env_id, hyperparams=each, n_timesteps=steps) for each in variants
    ]
    seeds = [101, 202, 303][:n_seeds]
    rows = zoo.compare(configs, seeds, f"logs/ablations/{args.name}", n_jobs=args.n_jobs, verbose=0)
    shown = ("env", "seeds", "mean", "95% low", "95% high")
    print(
        markdown_table(
            [
                {"change": str(change or "none")} | {key: row[key] for key in shown}
                for change, row in zip(variants, rows, strict=True)
            ]
        )
    )


if __name__ == "__main__":
    main()
