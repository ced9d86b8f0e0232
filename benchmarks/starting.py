"""What a forest keeps of a teacher, and what it makes of logs of mixed quality.

    python -m benchmarks.starting teacher MODEL --env ID
    python -m benchmarks.starting logs MODEL --env ID

The logs are 100k steps of the model, in four parts where 0 to 60% of the actions are random.
Scores are of 50 fresh greedy episodes.
"""

import argparse
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import zoo
from zoo.experiment.agents import as_agent
from zoo.experiment.evaluation import RandomPlay, mean_score
from zoo.experiment.threads import use_threads

RANDOM_SHARES, N_STEPS, N_EPISODES = (0, 0.2, 0.4, 0.6), 100_000, 50


def score(subject, env_id):
    with as_agent(subject, env_id, 25) as agent:
        return mean_score(list(replace(agent, deterministic=True).play(N_EPISODES)))


def new_forest(env_id, seed):
    return zoo.ForestPPO("MlpPolicy", zoo.make_env(env_id, 16), seed=seed)


def from_a_teacher(path, env_id, seed):
    with zoo.load_agent(path, 25, env_id=env_id) as agent:
        players = (agent, replace(agent, model=RandomPlay(agent.env.action_space)))
        top, bottom = (mean_score(list(each.play(N_EPISODES))) for each in players)
        zoo.imitate(model := new_forest(env_id, seed), agent)
    own = score(model, env_id)
    kept = (own - bottom) / (top - bottom)
    print(f"{env_id}: teacher {top:.1f}, forest {own:.1f}, {kept:.0%} of the lead over random play")


def from_logs(path, env_id, seed):
    teacher, rng, tables = zoo.load_model(path), np.random.default_rng(seed), []
    predict, head = teacher.policy.predict, teacher.policy.head
    with tempfile.TemporaryDirectory() as folder:
        for index, share in enumerate(RANDOM_SHARES):

            def erring(seen, state, starts, is_greedy, masks, share=share):
                actions = predict(seen, state, starts, True, masks)[0]
                is_random = rng.random(len(actions)) < share
                actions[is_random] = head.random_actions(len(actions), rng, masks)[is_random]
                return actions, None

            teacher.policy.predict, part = erring, Path(folder, f"{index}.parquet")
            zoo.collect(teacher, part, N_STEPS // len(RANDOM_SHARES), env_id, seed=seed + index)
            tables.append(pd.read_parquet(part).drop(columns="episode"))
        pd.concat(tables).to_parquet(whole := Path(folder, "logs.parquet"), index=False)
        names = zoo.collect(teacher, None, 1, env_id).names
        logs = zoo.read_logs(whole, (teacher.observation_space, teacher.action_space), names)
    cells = [f"logs {logs.returns.mean():.1f}"]
    for name, prefers_better in (("cloning", False), ("forest", True)):
        model, started = new_forest(env_id, seed), time.process_time()
        zoo.fit_to_logs(model, logs, prefers_better)
        seconds = time.process_time() - started
        cells.append(f"{name} {score(model, env_id):.1f} ({seconds:.0f} CPU s)")
    print(f"{env_id}:", ", ".join(cells))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("source", choices=["teacher", "logs"])
    parser.add_argument("model")
    parser.add_argument("--env", required=True)
    parser.add_argument("--seed", type=int, default=101)
    args = parser.parse_args()
    use_threads(1)
    env_id = zoo.load_config("forest_ppo", args.env).recipe.env_id
    (from_a_teacher if args.source == "teacher" else from_logs)(args.model, env_id, args.seed)


if __name__ == "__main__":
    main()
