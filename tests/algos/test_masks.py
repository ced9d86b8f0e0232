"""The env raises on an illegal action, so whatever finishes has played none."""

import signal

import gymnasium
import numpy as np
import pytest
from quick import LEARNERS, QUICK, assert_same_parameters, build
from sb3_contrib.common.maskable.evaluation import evaluate_policy
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.env_util import make_vec_env

import zoo

MASKING = [name for name in LEARNERS if zoo.get_algorithm(name).takes_masks]
QUIET = zoo.TrainingOptions(verbose=0, eval_freq=300, eval_episodes=2)


def config(algo, steps, **more):
    settings = QUICK[algo] | {"n_envs": 4} | more
    return zoo.load_config(algo, "Menu-v0", hyperparams=settings, n_timesteps=steps, seed=0)


@pytest.mark.parametrize("algo", MASKING)
def test_every_algorithm_learns_among_the_legal_actions(algo):
    run = zoo.train(config(algo, 4000), QUIET).run
    with zoo.load_agent(run.final_model, 4) as agent:
        assert np.mean([episode.score for episode in agent.play(20)]) > 4
    with zoo.load_agent(run.final_model, deterministic=False) as agent:
        assert len(list(agent.play(20))) == 20


@pytest.mark.parametrize("algo", ["forest_ppo", "vpg", "power", "maskable_ppo"])
@pytest.mark.parametrize("kind", ["several", "bits"])
def test_masks_of_several_choices_pass_through_sb3s_own_vec_env(algo, kind):
    env = make_vec_env("Menu-v0", 4, seed=0, env_kwargs={"kind": kind, "render_mode": None})
    assert evaluate_policy(build(algo, env).learn(2500), env, 20)[0] > 4.5


@pytest.mark.parametrize("algo", ["forest_ppo", "acer", "critic_aware_ac"])
def test_workers_wrappers_and_a_resume_change_nothing(algo):
    def interrupt(_, __, calls=iter(range(10**6))):  # noqa: B008
        return next(calls) != 70 or signal.raise_signal(signal.SIGINT) is None

    settings = {"frame_stack": 2, "normalize": True, "env_wrapper": "gymnasium.wrappers.ClipReward"}
    settings["env_wrapper"] = {settings["env_wrapper"]: {"max_reward": 1}}
    whole = zoo.train(config(algo, 1000, **settings), QUIET)
    broken = zoo.train(config(algo, 1000, **settings), QUIET, [ConvertCallback(interrupt)])
    assert broken.model.num_timesteps < 1000
    resumed = zoo.resume(broken.run.folder, options=zoo.TrainingOptions(verbose=0, n_processes=2))
    assert_same_parameters(whole.model, resumed.model)


def test_predict_obeys_a_mask_and_misses_one():
    model = build("forest_ppo", "Menu-v0").learn(1000)
    seen, mask = np.zeros((50, 2)), [True, True, False, False]
    assert set(model.predict(seen, action_masks=mask)[0]) <= {0, 1}
    assert model.predict(seen[:4], action_masks=np.eye(4))[0].tolist() == [0, 1, 2, 3]
    chances = model.action_probabilities(seen[0], mask)
    assert (chances[2:].tolist(), chances.sum()) == ([0, 0], pytest.approx(1))
    with pytest.warns(UserWarning, match="action_masks="):
        model.predict(seen)
    for bad, message in (([0] * 4, "allows nothing"), ([1] * 3, "4 flags")):
        with pytest.raises(zoo.ZooError, match=message):
            model.predict(seen[0], action_masks=bad)


@pytest.mark.parametrize("algo", ["forest_ppo", "maskable_ppo"])
def test_a_mask_that_allows_nothing_is_named(cli, algo):
    command = f"train --algo {algo} --env Menu-v0 --env-kwargs sold_out_at:3"
    assert "allows nothing" in cli(command, status=2)


def test_a_baseline_that_cannot_mask_names_one_that_can(cli, tmp_path):
    assert "use maskable_ppo" in cli("train --algo dqn --env Menu-v0", status=2)
    assert not list(tmp_path.iterdir())
    with pytest.raises(zoo.ZooError, match="use maskable_ppo"):
        zoo.PPO("MlpPolicy", gymnasium.make("Menu-v0")).learn(10)


def test_every_command_keeps_to_the_masks(cli):
    cli("train --algo forest_ppo --env Menu-v0 -n 1000 -params n_envs:4 n_steps:64")
    assert "Mean reward" in cli("enjoy --stochastic -n 50")
    assert "Saving video" in cli("record_video -n 12 -o film.gif")
    assert "It scores" in cli("explain -n 30")
    tune = "-n 300 -optimize --n-trials 2 --n-final-seeds 0 --no-optim-plots -params n_steps:8"
    assert "Trial 1" in cli(
        f"train --algo forest_ppo --env Menu-v0 --gym-packages awkward_envs {tune}"
    )
