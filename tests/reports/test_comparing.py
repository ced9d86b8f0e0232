import json
import re
from collections import OrderedDict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from quick import ENVIRON, launch
from scipy import stats

import zoo
from zoo.experiment.runs import list_runs
from zoo.maths.statistics import bootstrap_interval, interquartile_mean, probability_of_improvement
from zoo.reports.curves import CurveOptions, run_curve
from zoo.reports.records import RunRecord
from zoo.reports.tables import markdown_table, write_csv

COMPARE = (
    "compare --algos pg_boost greedy_forest --envs Cue-v0 CartPole-v1 -n 400 --eval-episodes 4 "
    "-params n_envs:4 n_steps:20 greedy_forest.step_size:0.5"
)


def rl_zoo_run(algo, env, number, seed, scores, **settings):
    """A folder as RL Zoo 2.9 writes it, with two envs' Monitor files."""
    folder = Path(f"logs/{algo}/{env}_{number}")
    (folder / env).mkdir(parents=True)
    (folder / env / "config.yml").write_text(
        yaml.dump(OrderedDict(n_timesteps=1e5, policy="MlpPolicy", **settings))
    )
    (folder / env / "args.yml").write_text(
        yaml.dump(OrderedDict(seed=seed, n_timesteps=-1, env=env))
    )
    for rank in (0, 1):
        rows = "".join(f"{r},1000000,{2 * i + rank}\n" for i, r in enumerate(scores[rank::2]))
        header = json.dumps({"t_start": 5.0, "env_id": env})
        (folder / f"{rank}.monitor.csv").write_text(f"#{header}\nr,l,t\n{rows}")


def test_statistics_agree_with_scipy(rng):
    scores, baseline = rng.integers(9, size=(2, 40))
    wins = stats.mannwhitneyu(scores, baseline).statistic / 1600
    assert probability_of_improvement(scores, baseline) == pytest.approx(wins)
    assert interquartile_mean([1, 2, 3, 4, 5, 6, 7, 1000]) == 4.5
    normal = stats.norm.interval(0.95, scores.mean(), scores.std() / np.sqrt(40))
    assert bootstrap_interval(scores) == pytest.approx(normal, abs=0.1)


def test_compare_trains_only_what_is_missing(cli):
    assert "8 runs to train" in cli(f"{COMPARE} --seeds 2")
    first = pd.read_csv("logs/report/results.csv")
    assert first.seeds.tolist() == [2] * 4
    assert first["P(better)"].notna().tolist() == [True, False] * 2
    assert {f"curves_{x}.png" for x in ("steps", "time")} < {
        p.name for p in Path("logs/report").iterdir()
    }
    assert "0 runs to train, 8 already" in cli(f"{COMPARE} --seeds 2")
    pd.testing.assert_frame_equal(pd.read_csv("logs/report/results.csv"), first)
    assert "2 runs to train, 2 already" in cli(
        f"{COMPARE} pg_boost.depth:2 --seeds 1 --eval-episodes 3"
    )

    # A compared run is an ordinary one.
    cli("train --algo pg_boost --seed 2 -n 400 -params n_envs:4 n_steps:20 -f alone")
    score = re.search(r"Mean reward: (\S+)", cli("enjoy -f alone --seed 2 --n-episodes 4"))[1]
    records = map(RunRecord, list_runs(Path("logs")))
    [twin] = [
        r for r in records if (r.run.algo, r.run.env_name, r.seed) == ("pg_boost", "CartPole-v1", 2)
    ]
    assert twin.scores["fresh episodes"] == pytest.approx(float(score), abs=0.01)

    assert "pg_boost (depth=2)" in cli("plot -e Cue-v0 -x episodes")
    assert cli("list runs -f logs").count("finished") == 10
    assert "| 400 " in cli("benchmark -a greedy_forest --n-episodes 2 -o replayed")
    assert len(pd.read_csv("replayed/benchmark.csv")) == 4


def test_plot_reads_rl_zoos_folders_and_pools_only_true_seeds():
    rl_zoo_run("ppo", "CartPole-v1", 1, 1, [0, 0, 0, 0])
    rl_zoo_run("ppo", "CartPole-v1", 2, 1, [1, 2, 3, 4])  # the same seed again
    rl_zoo_run("ppo", "CartPole-v1", 3, 2, [5, 6, 7, 8])
    rl_zoo_run("a2c", "CartPole-v1", 1, 1, [3, 3], gamma=0.9)
    rl_zoo_run("a2c", "CartPole-v1", 2, 2, [9, 9], gamma=0.99)
    rl_zoo_run("ppo", "CartPole-v1-Hard", 1, 1, [-9, -9])
    rows = zoo.plot(envs=["CartPole-v1"])
    assert [(row["algorithm"], row["seeds"], row["mean"], row["P(better)"]) for row in rows] == [
        ("a2c (gamma=0.9)", 1, 3, 0.5),
        ("a2c (gamma=0.99)", 1, 9, 1),
        ("ppo", 2, 4.5, None),
    ]
    [run] = [each for each in list_runs(Path("logs")) if each.number == 3]
    curve = run_curve(RunRecord(run), "steps", CurveOptions(window=2))
    assert curve.tolist() == [[1e6, 2e6, 3e6, 4e6], [5, 5.5, 6.5, 7.5]]


def test_plot_names_what_is_missing(cli):
    assert "no run in logs" in cli("plot", status=2)
    rl_zoo_run("ppo", "CartPole-v1", 1, 1, [1, 2])
    assert "did you mean 'CartPole-v1'" in cli("plot -e CartPole", status=2)
    assert "evaluation reward" in cli("plot --source evaluation", status=2)
    np.savez("logs/ppo/CartPole-v1_1/evaluations.npz", timesteps=[9], results=[[7, 9]])
    assert "last evaluation" in cli("plot --source evaluation")


def test_list_shows_each_algorithms_spaces(cli):
    lines = {line.split()[1]: line for line in cli("list algos").splitlines() if line}
    assert "Discrete, Box, MultiDiscrete, MultiBinary" in lines["forest_ppo"]
    assert re.search(r"\| Box +\| mujoco", lines["sac"])


def test_text_in_a_table_stays_text():
    rows = [{"name": "=1+1|<b>*x*\n", "score": -2.5}]
    write_csv(Path("table.csv"), rows)
    assert pd.read_csv("table.csv").to_numpy().tolist() == [["'=1+1|<b>*x*\n", -2.5]]
    assert r"=1+1\|\<b\>\*x\*" in markdown_table(rows)


def test_tracking_with_the_real_client_offline(tmp_path):
    offline = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "HOME": str(tmp_path)}
    command = "train --algo pg_boost -n 400 --seed 7 -params n_envs:4 n_steps:20 --track -tags mine"
    command += (
        " --env awkward_envs:Echo-v0 --env-kwargs url:x?hunter2 fine:public --allow-text fine"
    )
    with launch(command, env=ENVIRON | offline) as process:
        output = process.communicate(timeout=200)[0]
    assert process.returncode == 0, output
    recorded = next(tmp_path.glob("wandb/offline-run-*/*.wandb")).read_bytes()
    for expected in (b"Echo-v0__pg_boost__7__", b"rollout/ep_rew_mean", b"mine", b"public"):
        assert expected in recorded
    assert "--allow-text url" in output
    for path in (*tmp_path.glob("wandb/*/*.wandb"), *tmp_path.glob("wandb/*/files/*")):
        assert b"hunter2" not in path.read_bytes()
