"""A model that was made in Python, and never saw a run folder."""

import copy
import inspect
import pickle
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from quick import LEARNERS, assert_same_parameters, build, score
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

import zoo


@pytest.mark.parametrize("algo", LEARNERS)
def test_models_and_policies_pickle_and_copy(algo):
    model = build(algo).learn(200)
    seen = np.array([model.observation_space.sample() for _ in range(9)])
    expected = model.predict(seen, deterministic=True)[0]
    for subject in (model.policy, model):
        for twin in (copy.deepcopy(subject), pickle.loads(pickle.dumps(subject))):
            np.testing.assert_array_equal(twin.predict(seen, deterministic=True)[0], expected)
    twin.set_env(model.env)
    assert twin.learn(100, reset_num_timesteps=False).num_timesteps > model.num_timesteps
    assert len(repr(model)) < 120


@pytest.mark.parametrize("algo", ["forest_ppo", "acer", "critic_aware_ac", "vpg", "ppo", "dqn"])
def test_values_and_probabilities(algo):
    model = build(algo, "Cue-v0").learn(12_000 if algo == "vpg" else 3000)
    cues = np.eye(2, dtype=np.float32)
    np.testing.assert_allclose(model.action_probabilities(cues), np.eye(2), atol=0.2)
    np.testing.assert_allclose(model.predict_values(cues), 1, atol=0.3)
    assert model.predict_values(cues[0]).shape == ()


def test_probabilities_are_those_that_predict_draws_from():
    model = build("forest_ppo").learn(256)
    seen = np.tile([0, 0, 0.02, 0.1], (4000, 1))
    assert model.predict(seen)[0].mean() == pytest.approx(
        model.action_probabilities(seen[0])[1], abs=0.03
    )
    with pytest.raises(zoo.ZooError, match="no critic"):
        build("pg_boost").predict_values(seen)


def test_ten_calls_of_learn_each_run_the_schedules():
    steps = []
    model = build("forest_ppo", step_size=lambda left: steps.append(left) or 0.1)
    steps.clear()
    for _ in range(2):
        model.learn(1024, reset_num_timesteps=False)
    assert steps == [1, 0.75, 0.5, 0.25] * 2


def test_mixed_actions_and_nested_observations_are_learned_and_saved():
    build("forest_ppo", gymnasium.make("Robot-v0"), n_steps=256).learn(5000).save("robot")
    model, env, total = zoo.load_model("robot"), gymnasium.make("Robot-v0"), 0
    for seed in range(50):
        seen = env.reset(seed=seed)[0]
        action = model.predict(seen, deterministic=True, action_masks=env.unwrapped.action_masks())[
            0
        ]
        assert env.action_space.contains(action)
        total += env.step(action)[1]
    assert total > 0.92 * 50
    names = [field.name for field in zoo.explain(model, env="Robot-v0", max_steps=200).fields]
    assert set(names[:2]) == {"job/0", "job/1/weight[0]"}


@pytest.mark.parametrize("make", [str, gymnasium.make, lambda name: make_vec_env(name, 4)])
def test_blackjack_as_it_is(make):
    model = zoo.ForestPPO("MlpPolicy", make("Blackjack-v1"), seed=0, n_steps=512).learn(6000)
    assert [model.predict((total, 9, 0), deterministic=True)[0] for total in (11, 20)] == [1, 0]
    assert -1 < evaluate_policy(model, make_vec_env("Blackjack-v1", seed=0), 50)[0] < 1


def test_explaining_and_exporting_leave_training_alone():
    one, other = (build("forest_ppo").learn(1024) for _ in range(2))
    assert "pole angle" in zoo.explain(one, max_steps=50).feature_names
    zoo.export_c(one, "agent.c")
    assert "ZOO_IN_POLE_ANGLE = 2" in Path("agent.c").read_text()
    assert_same_parameters(*(each.learn(512, reset_num_timesteps=False) for each in (one, other)))


def test_a_model_with_no_env_takes_one_or_observations(rng):
    build("forest_ppo").learn(1024).save("model")
    model = zoo.load_model("model")
    assert zoo.explain(model, observations=rng.normal(size=(30, 4))).outputs.shape == (30, 2)
    assert zoo.explain(model, gymnasium.make("CartPole-v1"), 60).feature_names[0] == "cart position"
    assert zoo.export_c(model, "agent.c") > 16 * 64 * 2 * 4
    with pytest.raises(zoo.ZooError, match="no env"):
        zoo.explain(model)


@pytest.mark.parametrize("algo", ["forest_ppo", "ppo"])
def test_a_saved_file_works_in_commands_once_its_env_is_named(cli, algo):
    env = make_vec_env("CartPole-v1", 4, seed=0)
    env = VecFrameStack(VecNormalize(env) if algo == "ppo" else env, 2)
    build(algo, env).learn(4000).save("mine")
    assert "--env" in cli("enjoy --model mine.zip", status=2)
    assert "another env" in cli("enjoy --model mine.zip --env Acrobot-v1", status=2)
    played = cli("enjoy --model mine.zip --env CartPole-v1 --n-episodes 5")
    assert float(played.split("Mean reward: ")[1].split()[0]) > 50
    assert "Saving video" in cli("record_video -f mine.zip --env CartPole-v1 -n 3")


def test_a_forest_points_to_its_own_options(cli):
    with pytest.raises(zoo.ZooError, match="use step_size"):
        zoo.ForestPPO("MlpPolicy", "CartPole-v1", learning_rate=0.1)
    assert "use minibatch" in cli("train --algo forest_ppo -params batch_size:64", status=2)


def test_an_option_is_declared_once_and_shows_everywhere():
    assert inspect.signature(zoo.ForestPPO).parameters["gae_lambda"].default is None
    assert ":param gae_lambda: Trades the critic's bias" in zoo.ForestPPO.__doc__
    assert {"ForestPPO", "MaskablePPO", "distill", "why"} < set(dir(zoo))
    assert all(getattr(zoo, name) for name in dir(zoo))


def test_load_on_an_instance_is_refused():
    model = build("forest_ppo", "Cue-v0").learn(1000)
    model.save("model")
    fresh = build("forest_ppo", "Cue-v0")
    with pytest.raises(zoo.ZooError, match=r"model = ForestPPO\.load"):
        fresh.load("model")
    fresh.set_parameters("model")
    assert score(fresh, "Cue-v0") == 1
