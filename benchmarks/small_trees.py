"""`zoo distill` beside scikit-learn's CART with DAgger, at equal leaves.

    python -m benchmarks.small_trees                    # the whole table
    python -m benchmarks.small_trees Acrobot-v1:4       # any env, with its leaves

Each seed's teacher is a forest with the shipped settings. It is kept in `<folder>/<seed>`, and
trained only if it is not there. All are scored on the same fresh episodes.
"""

import argparse
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import zoo
from zoo.envs.masks import MaskReader
from zoo.experiment.evaluation import SELECTION_SEED, mean_score, play_episodes
from zoo.experiment.threads import use_threads
from zoo.policies.array_policy import as_batch

TASKS = [
    "CartPole-v1:2",
    "MountainCar-v0:8",
    "LunarLander-v3:8",
    "FlappyBird-v0:8",
    "Pendulum-v1:8",
    "Hopper-v5:4",
    "Pong-ramNoFrameskip-v4:16",
    "Breakout-ramNoFrameskip-v4:32",
]
N_ROUNDS, ROUND_STEPS, MOST_ROWS = 10, 8000, 30_000


class Cart:
    """Plays as a model does, on the teacher's features."""

    takes_masks, device = True, torch.device("cpu")

    def __init__(self, teacher, n_leaves, x, actions):
        self.policy, self._teacher = self, teacher.policy
        kind = DecisionTreeRegressor if teacher.policy.head.n_means else DecisionTreeClassifier
        self._tree = kind(max_leaf_nodes=n_leaves, random_state=0).fit(x, actions)

    def predict(self, seen, *_, action_masks=None):
        x, space = features_of(self._teacher, seen), self._teacher.action_space
        if action_masks is None:
            return self._tree.predict(x).reshape(len(x), *space.shape), None
        chances = np.zeros(action_masks.shape)
        chances[:, self._tree.classes_] = self._tree.predict_proba(x)
        return np.where(action_masks, chances, -1).argmax(axis=1), None


def features_of(policy, seen):
    return policy.features(as_batch(seen, policy.observation_space)[0])


def dagger(teacher, n_leaves, seed):
    """Ross et al. 2011. Of the rounds' trees, the one that plays best is kept."""
    env, model, rng = teacher.env, teacher.model, np.random.default_rng(seed)
    masks = MaskReader(env)
    rows, labels, trees = [], [], []
    env.seed(seed)
    seen = env.reset()
    for _ in range(N_ROUNDS):
        for _ in range(ROUND_STEPS // env.num_envs):
            legal = {} if masks() is None else {"action_masks": masks()}
            rows.append(features_of(model.policy, seen))
            labels.append(model.predict(seen, deterministic=True, **legal)[0])
            seen = env.step(trees[-1].predict(seen, **legal)[0] if trees else labels[-1])[0]
        kept = rng.permutation(len(rows) * env.num_envs)[:MOST_ROWS]
        trees.append(Cart(model, n_leaves, *(np.concatenate(x)[kept] for x in (rows, labels))))
    n_episodes = 2 if teacher.recipe.is_atari else 16
    return max(
        trees,
        key=lambda x: mean_score(list(play_episodes(x, env, SELECTION_SEED, True, n_episodes))),
    )


def teacher_file(env_id, seed, folder):
    if not list(folder.glob(f"forest_ppo/{env_id}_*/{env_id}.zip")):
        options = zoo.TrainingOptions(log_folder=folder, eval_freq=0, verbose=0)
        zoo.train(zoo.load_config("forest_ppo", env_id, seed=seed), options)
    return zoo.find_model("forest_ppo", env_id, folder)


def measure(env_id, n_leaves, seed, args):
    folder = Path(args.folder, str(seed))
    path, started = teacher_file(env_id, seed, folder), time.perf_counter()
    found = zoo.distill(
        path, max_leaves=n_leaves, max_terms=args.max_terms, seed=seed, log_folder=folder, verbose=0
    )
    seconds, cart = time.perf_counter() - started, np.nan
    if not args.no_cart:
        with zoo.load_agent(path, 8, deterministic=True) as teacher:
            student = replace(teacher, model=dagger(teacher, n_leaves, seed))
            cart = mean_score(list(student.play(found.tree.n_episodes, seed)))
    return found.teacher.mean, found.tree.mean, cart, seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=TASKS, metavar="ENV:LEAVES")
    parser.add_argument("--seeds", type=int, nargs="+", default=[101, 202, 303])
    parser.add_argument("--max-terms", type=int)
    parser.add_argument("--no-cart", action="store_true")
    parser.add_argument("-f", "--folder", default="logs/small_trees")
    parser.add_argument("--num-threads", type=int, default=-1)
    args = parser.parse_args()
    use_threads(args.num_threads)
    print("| Env | Leaves | Teacher | Tree | By seed | CART with DAgger | Seconds |")
    print("|---" * 7 + "|")
    for task in args.tasks:
        env_id, _, n_leaves = task.rpartition(":")
        rows = np.array([measure(env_id, int(n_leaves), seed, args) for seed in args.seeds])
        teacher, tree, cart, seconds = rows.mean(axis=0)
        each = "; ".join(f"{score:.1f}" for score in rows[:, 1])
        cells = f"{teacher:.1f} | {tree:.1f} | {each} | {cart:.1f} | {seconds:.0f}"
        print(f"| {env_id} | {n_leaves} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
