import signal
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from quick import LEARNERS, QUICK, assert_same_parameters
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.monitor import load_results

import zoo
from zoo.experiment import checkpoints
from zoo.learning.loop import ZooAlgorithm

OURS = [name for name in LEARNERS if issubclass(zoo.get_algorithm(name), ZooAlgorithm)]


class At(BaseCallback):
    def __init__(self, steps, action):
        super().__init__()
        self.steps, self.action = steps, action

    def _on_step(self):
        if self.num_timesteps >= self.steps and self.action:
            action, self.action = self.action, None
            action()
        return True


def interrupt():
    signal.raise_signal(signal.SIGINT)


def crash():
    raise RuntimeError("crash")


def start(algo, env_id, steps, *callbacks, options=None, **more):
    settings = QUICK[algo] | {"n_envs": 4} | more
    config = zoo.load_config(algo, env_id, hyperparams=settings, n_timesteps=steps, seed=3)
    options = {"verbose": 0, "eval_freq": 0} | (options or {})
    return zoo.train(config, zoo.TrainingOptions(**options), callbacks)


def go_on(folder, *args, n_processes=None, **kwargs):
    options = zoo.TrainingOptions(verbose=0, n_processes=n_processes)
    return zoo.resume(folder, *args, options=options, **kwargs)


def assert_same_runs(one, other):
    assert_same_parameters(*(zoo.load_model(each.run.final_model) for each in (one, other)))
    episodes = [load_results(each.run.folder)[["r", "l"]].to_numpy() for each in (one, other)]
    np.testing.assert_array_equal(*episodes)
    assert one.run.status()["timesteps"] == other.run.status()["timesteps"]


@pytest.mark.parametrize("algo", OURS)
def test_an_interrupted_run_ends_as_an_unbroken_one(algo, capsys):
    more = {"normalize": True, "frame_stack": 2, "env_kwargs": {"max_episode_steps": 20}}
    more |= {
        "forest_ppo": {
            "max_trees": 16,
            "max_critic_trees": 16,
            "n_steps": 16,
            "noise_hold": "lin_0.9",
        },
        "critic_aware_ac": {"greedy_ratio": 0.3, "priority_ratio": 0.2, "buffer_size": 300},
        "acer": {"buffer_size": 300},
    }.get(algo, {})
    watch = {"eval_freq": 400, "eval_episodes": 2}
    whole = start(algo, "CartPole-v1", 1500, options=watch, **more)
    broken = start(algo, "CartPole-v1", 1500, At(450, interrupt), options=watch, **more)
    assert broken.model.num_timesteps < 1500
    resumed = go_on(broken.run.folder)
    assert_same_runs(whole, resumed)
    np.testing.assert_equal(*(dict(np.load(each.run.evaluations)) for each in (whole, resumed)))
    assert_same_parameters(*(zoo.load_model(each.run.best_model) for each in (whole, resumed)))
    assert not capsys.readouterr().out


@pytest.mark.parametrize(
    "env_id",
    [
        "Acrobot-v1",
        "Pendulum-v1",
        "LunarLander-v3",
        "FlappyBird-v0",
        "Hopper-v5",
        "DictCue-v0",
        "Breakout-ramNoFrameskip-v4",
        "ALE/Breakout-ram-v5",
        "BreakoutNoFrameskip-v4",
    ],
)
def test_a_crashed_run_goes_on_exactly_with_other_workers(env_id, monkeypatch, capsys):
    monkeypatch.setattr(checkpoints, "_PERIOD", 0)
    monkeypatch.setattr(checkpoints, "_SHARE_OF_TIME", 1e9)
    small = {"n_envs": 2, "n_steps": 70, "n_pairs": 0}
    whole = start("forest_ppo", env_id, 700, **small)
    with pytest.raises(RuntimeError, match="crash"):
        start("forest_ppo", env_id, 700, At(550, crash), **small)
    assert_same_runs(whole, go_on(str(whole.run.folder)[:-1] + "2", n_processes=2))
    assert not capsys.readouterr().out


def test_a_run_that_died_before_its_first_update_starts_again():
    whole = start("vpg", "CartPole-v1", 500)
    with pytest.raises(RuntimeError, match="crash"):
        start("vpg", "CartPole-v1", 500, At(100, crash))
    assert_same_runs(whole, go_on("logs/vpg/CartPole-v1_2"))


def test_a_finished_run_goes_on_only_to_a_larger_budget():
    constant = {"learning_rate": 0.01, "ent_coef": 0}
    whole, half = (start("vpg", "CartPole-v1", steps, **constant) for steps in (1000, 500))
    for budget, message in ((None, "give a larger -n"), (400, "can only raise")):
        with pytest.raises(zoo.ZooError, match=message):
            go_on(half.run.folder, budget)
    assert_same_runs(whole, go_on(half.run.folder, 1000))
    assert "n_timesteps: 1000" in (half.run.settings / "config.yml").read_text()


@pytest.mark.parametrize("algo", ["ppo", "dqn", "ars", "qrdqn", "ppo_lstm"])
def test_baselines_go_on_from_fresh_episodes_and_say_so(algo, capsys):
    broken = start(algo, "CartPole-v1", 2000, At(300, interrupt))
    resumed = go_on(broken.run.folder)
    assert "Going on from fresh episodes" in capsys.readouterr().out
    assert resumed.model.num_timesteps >= 2000
    assert algo != "dqn" or resumed.model.replay_buffer.full


class Unseeded(gymnasium.ObservationWrapper):
    def observation(self, observation):
        return observation + np.float32(np.random.default_rng().normal(0, 0.01))


def test_an_env_that_does_not_repeat_is_noticed(capsys):
    broken = start("forest_ppo", "CartPole-v1", 1000, At(300, interrupt), env_wrapper=Unseeded)
    with pytest.raises(zoo.ZooError, match="--gym-packages"):
        go_on(broken.run.folder)
    assert go_on(broken.run.folder, packages=["tests"]).model.num_timesteps >= 1000
    assert "does not repeat itself" in capsys.readouterr().out


def test_a_folder_has_one_writer():
    def second():
        with pytest.raises(zoo.ZooError, match="another process is training"):
            go_on("logs/vpg/CartPole-v1_1")

    trigger = At(1, second)
    start("vpg", "CartPole-v1", 100, trigger)
    assert trigger.action is None


@pytest.mark.parametrize("algo", ["acer", "critic_aware_ac", "dqn"])
def test_a_saved_replay_buffer_is_reloaded_with_its_agent(algo):
    first = start(algo, "CartPole-v1", 384, options={"save_replay_buffer": True})
    buffer = start(
        algo, "CartPole-v1", 128, options={"trained_agent": first.run.final_model}
    ).model.replay_buffer
    assert Path(first.run.replay_buffer).is_file()
    assert (4 * buffer.size() if algo == "dqn" else len(buffer)) == 512
