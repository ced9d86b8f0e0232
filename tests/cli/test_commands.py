import json
import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
import yaml
from stable_baselines3.common.monitor import load_results

import zoo
from zoo.envs import building

ROOT = Path(__file__).parents[2]
RUN = Path("logs/forest_ppo/CartPole-v1_1")
TRAIN = "train --algo forest_ppo --seed 1 -n 1024 -params n_envs:4 n_steps:32 iters:2 valiters:2"


def mean_reward(output):
    return float(re.fullmatch(r"Mean reward: (\S+) \+/- \S+", output.splitlines()[-1])[1])


def test_train_leaves_rl_zoos_folder(cli):
    output = cli(f"{TRAIN} --eval-freq 512 --eval-episodes 3 --save-freq 5e2 -tb tb")
    assert f"Seed: 1\nLog path: {RUN}\n" in output
    assert {path.relative_to(RUN).as_posix() for path in RUN.rglob("[!.]*.*")} == {
        "CartPole-v1.zip",
        "best_model.zip",
        "rl_model_500_steps.zip",
        "rl_model_1000_steps.zip",
        "0.monitor.csv",
        "evaluations.npz",
        "status.json",
        "checkpoint.zip",
        "CartPole-v1/config.yml",
        "CartPole-v1/args.yml",
        "CartPole-v1/command.txt",
    }
    evaluations = np.load(RUN / "evaluations.npz")
    assert evaluations["timesteps"].tolist() == [512, 1024]
    assert evaluations["results"].shape == evaluations["ep_lengths"].shape == (2, 3)
    episodes = load_results(RUN)
    assert episodes.r.tolist() == episodes.l.tolist()
    assert 0 < episodes.l.sum() <= 1024
    assert json.loads((RUN / "status.json").read_text())["state"] == "finished"
    assert Path("tb/CartPole-v1/ForestPPO_1").is_dir()


@pytest.mark.parametrize("algo", ["forest_ppo", "ppo"])
def test_the_saved_config_repeats_the_run_and_evaluation_does_not_change_it(cli, algo):
    first, second = (Path(f"logs/{algo}/CartPole-v1_{number}") for number in (1, 2))
    cli(
        f"train --algo {algo} --seed 1 -n 1e3 -params n_steps:32 -param normalize:true "
        "monitor_kwargs:dict(info_keywords=()) "
        "deterministic:false --env-kwargs max_episode_steps:3e1 --eval-freq 300"
    )
    cli(f"train --algo {algo} --seed 1 -c {first}/CartPole-v1/config.yml --vec-env subproc")
    assert (
        yaml.safe_load((first / "CartPole-v1/config.yml").read_text())["CartPole-v1"]["n_timesteps"]
        == 1000
    )
    assert load_results(first).r.tolist() == load_results(second).r.tolist()
    assert np.load(first / "evaluations.npz")["ep_lengths"].max() <= 30
    outputs = [cli(f"enjoy --exp-id {number} --n-episodes 5 --verbose 0") for number in (1, 2)]
    assert outputs[0] == outputs[1]


def test_enjoy_plays_whole_episodes_of_the_newest_run(cli):
    cli(TRAIN)
    cli(f"{TRAIN} --env Constant-v0")
    output = cli("enjoy -n 25 --reward-log scores")
    assert output.count("Episode Reward: 10.00\nEpisode Length 10\n") == 3
    assert output.endswith("Mean reward: 10.00 +/- 0.00\n")
    assert len(load_results("scores")) == 3
    assert mean_reward(cli("enjoy --env-kwargs reward:2 --n-envs 3 --n-episodes 4")) == 20
    alone, together = (cli(f"enjoy --env CartPole-v1 --n-episodes 5 --n-envs {n}") for n in (1, 3))
    assert alone == together


def test_the_main_job_in_small(cli):
    cli("train --algo forest_ppo --env Breakout-ramNoFrameskip-v4 -n 512 -params n_envs:2")
    output = cli("enjoy -n 1")
    assert "Atari Episode Score:" in output
    assert mean_reward(output) >= 0


def test_an_endless_episode_is_capped_and_flagged(cli, monkeypatch):
    monkeypatch.setattr(building, "EVALUATION_STEP_CAP", 70)
    assert "1 of 1 episodes hit" in cli(
        f"{TRAIN} --env Endless-v0 --eval-freq 600 --eval-episodes 1"
    )
    assert "2 of them hit the step cap" in cli("enjoy --n-episodes 2")


@pytest.mark.parametrize("algo", ["forest_ppo", "ppo"])
def test_default_settings_take_a_dict_observation(cli, algo):
    cli(f"train --algo {algo} --env DictCue-v0 -n 1500 -params n_steps:32")
    assert "Success rate: 100.00%" in cli("enjoy --n-episodes 10")


def test_training_goes_on_from_a_saved_agent(cli):
    cli(TRAIN)
    cli(f"{TRAIN} -i {RUN}/CartPole-v1.zip")
    assert len(zoo.load_model(zoo.find_model()).policy.forest) == 32


def test_a_users_wrapper_loads_only_when_its_package_is_named(cli):
    cli(f"{TRAIN} env_wrapper:toy_envs.Doubled")
    assert "--gym-packages toy_envs" in cli("enjoy", status=2)
    assert mean_reward(cli("enjoy -n 1 --gym-packages toy_envs")) > 0


def test_a_nan_stops_the_run_and_keeps_the_model(cli):
    error = cli(f"{TRAIN} --env Endless-v0 --env-kwargs fault:observation", status=2)
    assert "env 0 returned nan as its observation[0]" in error
    assert len(zoo.load_model(zoo.find_model()).policy.forest) == 2


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("trian", "did you mean 'train'"),
        ("train --algo forestppo", "did you mean 'forest_ppo'"),
        ("train --env cartpole-v1", "did you mean 'CartPole-v1'"),
        ("train --env LunarLander-v2", "did you mean 'LunarLander-v3'"),
        ("train --env Breakout-ramNoframeskip-v4", "did you mean 'Breakout-ramNoFrameskip-v4'"),
        ("train --sede 3", "did you mean '--seed'"),
        ("train -n 1.5", "not a whole number"),
        ("train -n 0", "n_timesteps"),
        ("train --seed 1e10", "seed"),
        ("train -params gamma", "expected key:value"),
        ("train --algo forest_ppo -params stepsize:1", "did you mean 'step_size'"),
        ("train --algo forest_ppo -params depth:99", "bad value 99 for depth"),
        ("train --algo forest_ppo -params criterion:msee", "'mse'"),
        ("train --algo forest_ppo -params iters:20 max_trees:10", "max_trees"),
        ("train -params normalize:dict(norm_ob=True)", "did you mean 'norm_obs'"),
        ("train -params policy_kwargs:dict(net_arc=[4])", "net_arc"),
        ("train -params env_wrapper:gymnasium.wrappers.TimeLimit", "max_episode_steps"),
        ("train -params monitor_kwargs:dict(info_keyword=[])", "did you mean 'info_keywords'"),
        ("train --env-kwargs gravty:3", "gravty"),
        ("train --env LunarLander-v3 --env-kwargs gravity:5", "gravity"),
        ("train --env Offset-v0", "start must be 0"),
        ("train --eval-env-kwargs gravty:3", "gravty"),
        ("train --env Pendulum-v1 --algo greedy_clone", "does not support Box"),
        ("train --env Unbounded-v0 --algo forest_ppo", "finite lower and upper bound"),
        ("train --env Worded-v0", "unsupported observation space Text"),
        ("train --gym-packages nowhere", "cannot import 'nowhere'"),
        ("train --device abacus", "abacus"),
        ("train -c missing.yml", "cannot read missing.yml"),
        ("train -i missing.zip", "no such file"),
        ("train -i broken.zip", "corrupt"),
        ("train -tb broken.zip/tb", "broken.zip"),
        ("enjoy -f nowhere", "no run in nowhere"),
    ],
)
def test_bad_input_gets_one_line_and_no_folder(cli, command, message):
    Path("broken.zip").write_text("not a zip")
    error = cli(command, status=2)
    assert message in error
    assert error.count("\n") == 1
    assert not Path("logs").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_saves_the_model_and_leaves_no_process(number):
    command = [
        sys.executable,
        ROOT / "train.py",
        *TRAIN.split()[1:],
        "-n",
        "1e9",
        "--vec-env",
        "subproc",
    ]
    with subprocess.Popen(
        [*command, "--eval-freq", "512"],
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        env=os.environ | {"PYTHONUNBUFFERED": "1"},
    ) as process:
        next(line for line in process.stdout if line.startswith("Eval"))
        workers = psutil.Process(process.pid).children()
        os.killpg(process.pid, number)
        process.communicate(timeout=60)
    assert process.returncode == 128 + number
    assert workers
    assert not any(worker.is_running() for worker in workers)
    assert zoo.load_model(RUN / "CartPole-v1").num_timesteps >= 512
    assert json.loads((RUN / "status.json").read_text())["state"] == "interrupted"


def test_help_needs_no_heavy_library():
    code = (
        "import sys, zoo.cli\n"
        "try: zoo.cli.main(['train', '-h'])\n"
        "finally: assert 'torch' not in sys.modules"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0
    assert "--hyperparams" in result.stdout


@pytest.mark.parametrize(("env_id", "mode"), [("CartPole-v1", "human"), ("Constant-v0", None)])
def test_with_a_display_envs_that_can_open_a_window_do(cli, monkeypatch, env_id, mode):
    for name, value in {
        "DISPLAY": ":0",
        "SDL_VIDEODRIVER": "dummy",
        "SDL_AUDIODRIVER": "dummy",
    }.items():
        monkeypatch.setenv(name, value)
    cli(f"{TRAIN} --env {env_id} --env-kwargs max_episode_steps:5")
    assert mean_reward(cli("enjoy -n 1")) == 5
    with zoo.load_agent(zoo.find_model(), render_mode="human") as agent:
        assert agent.env.render_mode == mode
