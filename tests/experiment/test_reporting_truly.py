"""What a run uses and says must be what really happened."""

import json
import os
import signal
from pathlib import Path

import numpy as np
import psutil
import pytest
import torch
from quick import assert_same_parameters, launch, wait_for
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.monitor import load_results

import zoo
from zoo.config.files import read_yaml

TRAIN = "train --algo forest_ppo --seed 1 -n 256 -params n_envs:4 n_steps:16 iters:2 valiters:2"
ECHO = Path("logs/forest_ppo/Echo-v0_1")


def test_tiny_rewards_are_recorded_and_shown(cli):
    assert "reward=1e-08 " in cli(f"{TRAIN} --env Echo-v0 --env-kwargs wage:1e-9")
    assert 0 < load_results(ECHO).r.mean() < 1e-8
    assert 0 < np.load(ECHO / "evaluations.npz")["results"].mean() <= 1.01e-8
    assert "Mean reward: 0.00 " not in cli("enjoy -n 1 --env-kwargs wage:1e-4")


def test_a_short_run_names_its_entry_and_is_evaluated_once(cli):
    assert "forest_ppo.yml, entry CartPole-v1\n" in cli(TRAIN)
    assert [
        cli(f"{TRAIN} {flag}").count("Eval num_timesteps=256") for flag in ("", "--eval-freq 128")
    ] == [1, 1]


def test_an_env_that_truncates_itself_did_not_hit_the_cap(cli):
    assert "cap" not in cli(f"{TRAIN} --env Echo-v0 --env-kwargs quirk:truncates") + cli(
        "enjoy -n 1"
    )


def test_info_keywords_survive_wrappers(cli):
    wrappers = "['gymnasium.wrappers.RecordEpisodeStatistics', {'gymnasium.wrappers.TimeLimit': {'max_episode_steps': 4}}]"
    cli(
        f'{TRAIN} "env_wrapper:{wrappers}" "monitor_kwargs:dict(info_keywords=[\'left\'])" --env Echo-v0'
    )
    assert load_results(ECHO)[["l", "left"]].drop_duplicates().to_numpy().tolist() == [[4, 6]]
    assert "Episode Length 4" in cli("enjoy -n 1")


@pytest.mark.parametrize("state", ["failed", "running"])
def test_a_crashed_run_does_not_pass_for_a_good_one(cli, capsys, state):
    for _ in range(2):
        cli(TRAIN)
    status = Path("logs/forest_ppo/CartPole-v1_2/status.json")
    status.write_text(json.dumps({"state": state, "timesteps": 9}))
    with pytest.warns(UserWarning, match="_2 (failed|was killed) after 9 steps"):
        assert zoo.find_model().parent.name == "CartPole-v1_1"
    assert "CartPole-v1_1/" in cli("export -o agent.c")
    status.parent.with_name("CartPole-v1_1").rename("elsewhere")
    for command in ("export -o agent.c", "push_to_hub -orga me --dry-run", "distill"):
        assert "add --exp-id 2" in cli(command, status=2)
    assert "Exported" in cli("export -o agent.c --exp-id 2")


def run(wrapper, interrupted):
    def interrupt(_, __, calls=iter(range(10**6))):  # noqa: B008
        return next(calls) != 70 or not interrupted or signal.raise_signal(signal.SIGINT) is None

    settings = {"n_envs": 2, "n_steps": 20, "iters": 2, "valiters": 2, "env_wrapper": wrapper}
    config = zoo.load_config(
        "forest_ppo", "CartPole-v1", hyperparams=settings, n_timesteps=400, seed=1
    )
    return zoo.train(
        config, zoo.TrainingOptions(verbose=0, eval_freq=100), [ConvertCallback(interrupt)]
    )


def resumed(result):
    return zoo.resume(
        result.run.folder, options=zoo.TrainingOptions(verbose=0), packages=["awkward_envs"]
    )


@pytest.mark.parametrize("wrapper", ["gymnasium.wrappers.NormalizeReward", "awkward_envs.Weary"])
def test_a_wrappers_numbers_are_restored_on_resume(wrapper, capsys):
    assert_same_parameters(run(wrapper, False).model, resumed(run(wrapper, True)).model)
    assert not capsys.readouterr().out


def test_state_that_cannot_be_restored_is_named(capsys):
    resumed(run({"awkward_envs.Weary": {"remembers": True}}, True))
    assert "do not get back Weary.seen" in capsys.readouterr().out


def test_damaged_logs_do_not_block_a_resume(capsys):
    whole, broken = run(None, False), run(None, True)
    broken.run.evaluations.write_bytes(broken.run.evaluations.read_bytes()[:99])
    broken.run.monitor.unlink()
    assert_same_parameters(whole.model, resumed(broken).model)
    np.testing.assert_equal(*(dict(np.load(each.run.evaluations)) for each in (whole, broken)))
    assert "0.monitor.csv was missing" in capsys.readouterr().out
    assert len(load_results(broken.run.folder)) > 0


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_a_hung_env_neither_holds_the_run_nor_outlives_it(tmp_path, number):
    hang = f"--env awkward_envs:Echo-v0 --env-kwargs quirk:hang at:50 marker:{tmp_path}/hung"
    with launch(f"{TRAIN} {hang} --vec-env subproc --eval-freq 0") as process:
        wait_for((tmp_path / "hung").exists)
        workers = psutil.Process(process.pid).children()
        os.kill(process.pid, number)
        output = process.communicate(timeout=60)[0]
    assert workers
    wait_for(lambda: all(not x.is_running() or x.status() == "zombie" for x in workers), 30)
    if number == signal.SIGTERM:
        assert process.returncode == 143, output
        assert len(zoo.load_model(ECHO / "Echo-v0").policy.forest) == 6


def test_going_on_from_an_agent_records_its_true_policy(cli):
    train = "train --algo vpg -n 64 --eval-freq 0 -params n_steps:8"
    cli(f"{train} policy_kwargs:dict(net_arch=[5])")
    again = f"{train} -i logs/vpg/CartPole-v1_1/CartPole-v1.zip"
    assert "has net_arch=[5], not [7]" in cli(
        f"{again} -params policy_kwargs:dict(net_arch=[7])", 2
    )
    cli(again)
    entry = read_yaml(Path("logs/vpg/CartPole-v1_2/CartPole-v1/config.yml"))["CartPole-v1"]
    assert entry["policy_kwargs"] == {"net_arch": [5]}


def test_a_device_that_is_not_there_is_refused(cli, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    for algo in ("ppo", "vpg", "forest_ppo"):
        assert "no CUDA device" in cli(f"train --algo {algo} --device cuda", status=2)


@pytest.mark.parametrize("task", ["--algo dqn", "--algo sac --env Pendulum-v1"])
def test_a_replay_baseline_takes_normalised_stacks(cli, task):
    command = f"train {task} -n 40 --eval-episodes 1 -params normalize:True frame_stack:2 learning_starts:9 train_freq:8 gradient_steps:1"
    assert "Saving to" in cli(command)
    assert zoo.load_model(zoo.find_model()).saved_normalizer["moments"]["observation"][2] > 40


def test_a_dry_run_meets_the_first_update_and_the_first_end(cli):
    assert "must be flat" in cli("train --algo ppo --env Grid-v0 --dry-run", status=2)
    assert "'lfet'" in cli(
        "train --env Echo-v0 --dry-run -params monitor_kwargs:dict(info_keywords=[lfet])", 2
    )
    assert "not finite" in cli(
        "train --algo vpg --env Constant-v0 --env-kwargs reward:3e38 --dry-run -params normalize:false",
        2,
    )
    assert not list(Path().iterdir())
