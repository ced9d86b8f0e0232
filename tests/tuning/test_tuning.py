import os
import signal
from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from quick import LEARNERS, cue_for, launch, wait_for
from scipy import stats

import zoo
from zoo.config.files import read_yaml
from zoo.tuning import stored
from zoo.tuning.space import SearchSpace, find_ranges
from zoo.tuning.trials import Trials
from zoo.tuning.verdict import Finalist, Verdict

TUNE = "train --algo pg_boost --env Cue-v0 -optimize --seed 1 -n 400 --study-name s -params n_envs:4 n_steps:20"
FOLDER = Path("logs/pg_boost/studies/s")
BARE = "--n-final-seeds 0 --no-optim-plots"


def ranges(text):
    Path("ranges.yml").write_text(f"search: {text}")
    return "-c ranges.yml"


def trials():
    return pd.read_csv(FOLDER / "trials.csv")


@pytest.mark.parametrize("algo", LEARNERS)
def test_shipped_ranges_are_valid(algo):
    config = zoo.load_config(algo, cue_for(algo))
    assert len(SearchSpace(find_ranges(config, None), config).distributions) >= 3


def test_a_study_beats_poor_settings_and_its_files_are_of_use(cli):
    search = ranges(
        "{step_size: {low: 0.5, high: 4, log: true, lin: true}, depth: {low: 1, high: 4}}"
    )
    output = cli(
        f"{TUNE} step_size:0 {search} --n-trials 7 --n-jobs 2 --n-finalists 2 --pruner none --n-startup-trials 3"
    )
    assert "is better than the current settings" in output
    assert {"history.png", "importance.png", "verdict.txt"} < {p.name for p in FOLDER.iterdir()}
    table = trials()
    assert table.note[0] == "the current settings"
    assert table.step_size[1:].nunique() == table.seed[1:].nunique() == 6
    assert read_yaml(FOLDER / "best.yml")["Cue-v0"]["step_size"] in set(table.step_size)
    cli(f"train --algo pg_boost --env Cue-v0 -c {FOLDER}/best.yml")
    assert "Mean reward: 1.00" in cli("enjoy -n 20")


@pytest.mark.parametrize("storage", ["", "--storage study.log"])
def test_a_trial_replays_and_a_study_goes_on(cli, storage):
    tune = f"{TUNE} --env CartPole-v1 {BARE} {storage} --optimization-log-path kept"
    cli(f"{tune} --n-trials 2")
    cli(f"{tune} --max-total-trials 3")
    assert trials().number.tolist() == [0, 1, 2]
    assert Path("kept/trial_2/best_model.zip").is_file()
    for number in (0, 2):
        cli(f"train --algo pg_boost --trial-id {number} --eval-freq 400 {storage}")
        replayed = np.load(zoo.find_model().parent / "evaluations.npz")["results"][-1].mean()
        assert replayed == pytest.approx(trials().value[number])
    assert "not run a trial 9" in cli(f"train --algo pg_boost --trial-id 9 {storage}", 2)
    assert "another entry" in cli(f"{tune} -n 500", 2)


def test_the_grid_tries_each_point_once(cli):
    search = ranges(
        "{normalize: [true, false, {clip_reward: 2}], gamma: {low: 0, high: 1, points: 2}}"
    )
    for _ in range(2):
        cli(f"{TUNE} {search} --sampler grid {BARE}")
    assert len(trials()) == 7
    assert len(trials()[1:].groupby(["normalize", "gamma"])) == 6


def test_poor_and_diverged_trials_are_pruned(cli):
    search = ranges("{env_kwargs: [{reward: 2}, {reward: -1}, {fault: observation}]}")
    cli(f"{TUNE} --env Constant-v0 {search} --sampler grid --n-startup-trials 1 {BARE}")
    assert trials().state.tolist() == ["COMPLETE", "COMPLETE", "PRUNED", "PRUNED"]
    assert "nan" in trials().note[3]


def test_any_other_error_is_shown_and_keeps_the_finished_trials(cli):
    search = ranges("{env_kwargs: [{fault: raise}]}")
    error = cli(f"{TUNE} --env Constant-v0 {search}", status=1)
    assert "Traceback" in error
    assert "the toy broke" in error
    assert trials().state.tolist() == ["COMPLETE", "FAIL"]


def test_a_trial_whose_worker_dies_starts_again(cli, tmp_path):
    tune = f"{TUNE} --env Constant-v0 --n-trials 1 {BARE}"
    assert "starts again" in cli(f"{tune} --env-kwargs 'fault:die once' marker:{tmp_path}/died")
    assert trials().state.tolist() == ["COMPLETE"]
    assert "died 3 times" in cli(f"{tune} --study-name t --env-kwargs fault:die", status=1)


def test_a_killed_study_retries_its_trial(cli, tmp_path):
    search = ranges(f"{{env_kwargs: [{{fault: stall once, marker: {tmp_path}/stalled}}]}}")
    tune = f"{TUNE} --env Constant-v0 --gym-packages toy_envs {search} --max-total-trials 2 {BARE}"
    with launch(tune) as process:
        wait_for((tmp_path / "stalled").exists)
        os.killpg(process.pid, signal.SIGKILL)
    cli(tune)
    assert trials().state.tolist() == ["COMPLETE", "FAIL", "COMPLETE"]
    assert trials().seed[1] == trials().seed[2]


@pytest.mark.parametrize(
    ("search", "flags", "message"),
    [
        ("{stepsize: [1]}", "", "did you mean 'step_size'"),
        ("{gamma: {low: 0.9, high: 2}}", "", "bad value 2.0 for gamma"),
        ("{gamma: {low: 0.9, high: 0.5}}", "", "low must be below high"),
        ("{gamma: {low: 0, high: 1, log: true}}", "", "above 0 with log"),
        ("{gamma: {lo: 0, high: 1}}", "", "low: field required"),
        ("{gamma: {low: 0, high: 1, lin: true}}", "", "gamma"),
        ("{depth: [2, 2.5]}", "", "depth"),
        ("{depth: []}", "", "list of choices"),
        ("[depth]", "", "should map settings"),
        ("{depth: [2]}", "--storage study.db", "sqlite:///"),
        ("{depth: [2]}", "--storage nosuch://me:hunter2@host/db", "me:***@host"),
        ("{depth: [2]}", "--storage sqlite:////no/such/folder/a.db", "unable to open"),
        ("{depth: [2]}", "--ray nowhere", "HOST:PORT"),
        ("{depth: [2]}", "--n-final-seeds 1", "2 or more"),
        ("{depth: [2]}", "--env-kwargs colour:3", "colour"),
    ],
)
def test_bad_input_is_refused_before_any_work(cli, search, flags, message):
    assert message in cli(f"{TUNE} {ranges(search)} {flags}", status=2)
    assert not Path("logs").exists()


def test_whole_number_bounds_of_a_float_setting_stay_floats():
    config = zoo.load_config("pg_boost", "Cue-v0")
    space = SearchSpace({name: {"low": 1, "high": 2} for name in ("l2", "depth")}, config)
    kinds = [optuna.distributions.FloatDistribution, optuna.distributions.IntDistribution]
    assert list(map(type, space.distributions.values())) == kinds


def test_the_verdict_is_welchs_and_says_when_a_lead_may_be_chance():
    current, lucky = Finalist(0, {}, [1, 5, 3, 4]), Finalist(4, {"depth": 2}, [2, 9, 4, 3])
    verdict = Verdict(current, [lucky])
    expected = stats.ttest_ind(lucky.scores, current.scores, equal_var=False).confidence_interval()
    assert verdict.gain_interval == pytest.approx(tuple(expected))
    assert "trial 4, is no better than the current settings" in str(verdict)
    broken = Verdict(current, [Finalist(2, {"depth": 3}, [99, np.nan, 99, 99])])
    assert (broken.best, broken.is_better) == (current, False)


@pytest.mark.parametrize("method", ["_judge", "_end"])
def test_a_trial_that_another_driver_took_over_does_not_end_the_study(cli, monkeypatch, method):
    original = getattr(Trials, method)

    def after_a_long_sleep(self, trial, *more):
        if trial.number == 0:
            stored.retry(self._study, self._study.trials[0])
        return original(self, trial, *more)

    monkeypatch.setattr(Trials, method, after_a_long_sleep)
    assert "another driver took it over" in cli(f"{TUNE} --n-trials 2 {BARE}")
    assert trials().state.tolist() == ["FAIL", "COMPLETE"]
