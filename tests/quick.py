"""Small settings under which each algorithm does something useful in a second or two."""

import zoo

QUICK = {
    "ppo": {"n_steps": 64, "batch_size": 128, "n_epochs": 4, "learning_rate": 0.01},
    "forest_ppo": {"n_steps": 64, "iters": 4, "valiters": 4},
    "pg_boost": {"n_steps": 32},
    "greedy_clone": {"n_steps": 64},
    "dist_matching": {"n_steps": 64},
    "greedy_forest": {"n_steps": 64},
}


def cue_for(algo):
    return "Cue-v0"


def build(algo, env="CartPole-v1", **options):
    env = zoo.make_env(env, 4, n_processes=1) if isinstance(env, str) else env
    return zoo.get_algorithm(algo)("MlpPolicy", env, **{"seed": 0} | QUICK[algo] | options)
