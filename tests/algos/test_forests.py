import gymnasium
import numpy as np
import pytest
import scipy.stats
from quick import build, score
from stable_baselines3.common.vec_env import DummyVecEnv
from toy_envs import ACTIONS, OBSERVATIONS, Constant, Cue

import zoo
from zoo.errors import NonFiniteError
from zoo.learning.batch import Batch
from zoo.learning.transforms import with_balanced_losses


@pytest.mark.parametrize("name", OBSERVATIONS)
def test_every_observation_space_is_learned_and_saved(name):
    space, shown = OBSERVATIONS[name]
    build("forest_ppo", Cue(space, shown=shown)).learn(400).save("model")
    model = zoo.load_model("model")
    assert [model.predict(cue, deterministic=True)[0] for cue in shown] == [0, 1]


@pytest.mark.parametrize("algo", ["forest_ppo", "pg_boost"])
@pytest.mark.parametrize("name", ACTIONS)
def test_every_action_space_is_learned_and_saved(algo, name):
    space, best = ACTIONS[name]
    build(algo, Cue(action_space=space, best=best)).learn(2500).save("model")
    assert score(zoo.load_model("model"), Cue(action_space=space, best=best)) > 0.93


@pytest.mark.parametrize("reward", [1e-9, 1, 1e9])
@pytest.mark.parametrize("critic", [{"valstep": 0.5}, {"critic_type": "network"}])
def test_the_critic_bootstraps_at_time_outs(reward, critic):
    env = gymnasium.make("Constant-v0", reward=reward)
    model = build("forest_ppo", env, gamma=0.9, **critic).learn(3000)
    assert model.predict_values(np.zeros(1)) == pytest.approx(10 * reward, rel=0.01)


@pytest.mark.parametrize(
    ("rewards", "balanced"),
    [
        ([2, -1, 0], [2, -1, 0]),
        ([1, -1, 0, -3], [1, -0.25, 0, -0.75]),
        ([1, -100], [1, -10]),
        ([0, 0], [0, 0]),
    ],
)
def test_losses_shrink_only_while_they_outweigh_the_gains(rewards, balanced):
    assert with_balanced_losses(np.array(rewards, float)).tolist() == pytest.approx(balanced)


def test_the_critic_values_balanced_losses():
    env = gymnasium.make("Constant-v0", reward=-5)
    model = build("forest_ppo", env, gamma=0.5, valstep=0.5, balance_losses=True).learn(2000)
    assert model.predict_values(np.zeros(1)) == pytest.approx(-1, rel=0.01)


def test_the_critic_values_rewards_raised_to_their_power():
    env = gymnasium.make("Constant-v0", reward=-16)
    model = build("forest_ppo", env, gamma=0.5, valstep=0.5, reward_power=0.5).learn(2000)
    assert model.critic.forest.predict(np.zeros((1, 1))).item() == pytest.approx(-8, rel=0.01)


def test_held_noise_repeats_actions_and_keeps_their_odds():
    options = {"noise_hold": 0.8, "step_size": 0, "n_steps": 4000}
    actions = build("forest_ppo", Cue(), **options).learn(1).recent["actions"].ravel()
    assert np.mean(actions[1:] == actions[:-1]) == pytest.approx(0.8 + 0.2 / 2, abs=0.02)
    assert actions.mean() == pytest.approx(0.5, abs=0.07)
    with pytest.raises(zoo.ZooError, match="noise_hold must be below 1"):
        build("forest_ppo", noise_hold=1)


@pytest.mark.parametrize(
    "options",
    [
        {"criterion": "sum", "step_size": 5},
        {"criterion": "balanced_sum", "step_size": 5},
        {"criterion": "stddev"},
        {"criterion": "sign", "step_size": 0.05},
        {"criterion": "abs"},
        {"sign": True, "step_size": 0.05},
        {"decay": 0.98},
        {"parent_weight": 50},
        {"noise_hold": "lin_0.5"},
        {"max_entropy": "lin_1.0"},
        {"minleaf": 16, "minleaf_fraction": 0.1, "feature_fraction": 0.5, "depth": 3},
        {"step_adaptation": 1.2},
        {"reweight_step": 1.0},
        {"replay_batches": 1, "n_pairs": 0, "linear_step": 0},
        {"step_size": "lin_0.5", "ent_coef": lambda remaining: 0.01 * remaining},
    ],
    ids=lambda options: "-".join(map(str, [*options, options.get("criterion", "")])),
)
def test_each_option_changes_the_forest_and_still_learns(options):
    default = build("forest_ppo").learn(5000)
    model = build("forest_ppo", **options).learn(5000)
    x = np.zeros((1, 4))
    assert not np.array_equal(model.policy.forest.predict(x), default.policy.forest.predict(x))
    assert np.mean([episode["r"] for episode in list(model.ep_info_buffer)[-10:]]) > 40


def test_the_entropy_is_held_to_its_limit_and_no_lower():
    def share(**options):
        model = build("forest_ppo", n_steps=16, step_size=0.02, **options).learn(6000)
        x, outputs = (model.recent.rows(name) for name in ("features", "outputs"))
        np.testing.assert_allclose(model.policy.forest.predict(x), outputs, atol=1e-3)
        return scipy.stats.entropy(model.action_probabilities(x), base=2, axis=1).mean()

    assert share() > 0.7
    assert share(max_entropy=0.5) == pytest.approx(0.5, abs=0.1)
    assert share(max_entropy=0) > 0.05
    with pytest.raises(zoo.ZooError, match="max_entropy is for choices"):
        build("forest_ppo", "Pendulum-v1", max_entropy=0.5)


def test_the_score_holds_under_a_small_tree_budget():
    model = build("forest_ppo", max_trees=64, max_critic_trees=32).learn(30_000)
    assert len(model.policy.forest) <= 64
    assert len(model.critic.forest) <= 32
    assert score(model, "CartPole-v1", 5) > 300


def test_cached_outputs_stay_those_of_the_forest():
    model = build("forest_ppo", "Pendulum-v1", max_trees=16, reweight_step=0.5).learn(3000)
    recent = model.recent
    expected = model.policy.forest.predict(recent.rows("features"))
    np.testing.assert_allclose(recent.rows("outputs"), expected, atol=1e-4)


def test_a_window_keeps_each_time_out_with_its_step():
    def batch(first):
        steps = np.arange(first, first + 3.0).reshape(3, 1)
        columns = {"x": steps.copy(), "rewards": steps, "truncated": steps % 2 == 0}
        return Batch(columns, {"x": steps[-1] + 1}, {"x": steps[steps % 2 == 0] + 0.5})

    joined = batch(3).after(batch(0), 5)
    assert joined["rewards"].ravel().tolist() == [1, 2, 3, 4, 5]
    assert joined.with_successors(joined.every_state("x"))[1].ravel().tolist() == [
        2,
        2.5,
        4,
        4.5,
        6,
    ]
    joined = batch(6).after(joined, 5)
    assert joined["rewards"].ravel().tolist() == [4, 5, 6, 7, 8]
    assert joined.timed_out["x"].tolist() == [4.5, 6.5, 8.5]


def test_greedy_clone_ranks_whole_episodes_across_batches():
    model = build("greedy_clone", gymnasium.make("Cue-v0"))
    model._on_env_reset()

    def returns(rewards, ends):
        rewards, ends = np.array(rewards, float)[:, None], np.array(ends, bool)[:, None]
        found = model._episode_returns(
            Batch({"rewards": rewards, "terminated": ends, "truncated": ends}, {}, {})
        )
        return [each.tolist() for each in found]

    assert returns([1, 2, 4, 8], [0, 1, 0, 0]) == [[3, 3, 12, 12], [True, True, False, False]]
    assert returns([16, 32], [1, 1]) == [[28, 32], [True, True]]


@pytest.mark.parametrize("fault", ["observation", "reward"])
def test_a_non_finite_value_stops_learning_and_leaves_a_good_model(fault):
    model = build("forest_ppo", DummyVecEnv([Constant, lambda: Constant(fault, 100)]))
    with pytest.raises(NonFiniteError, match=f"env 1 returned .* as its {fault}.*after 198 steps"):
        model.learn(1000)
    model.save("model")
    assert len(zoo.load_model("model").policy.forest) == 4


def test_the_run_does_not_depend_on_the_number_of_processes():
    forests = []
    for n_processes in (1, 3):
        env = zoo.make_env("CartPole-v1", 4, n_processes=n_processes)
        forests.append(build("forest_ppo", env).learn(1000).policy.state_dict())
        env.close()
    np.testing.assert_equal(*forests)


def test_predict_names_a_wrong_observation():
    model = zoo.ForestPPO("MlpPolicy", "CartPole-v1")
    with pytest.raises(zoo.ZooError, match=r"shape \(4,\)"):
        model.predict(np.zeros(5))
    with pytest.raises(zoo.ZooError, match="pass only the observation"):
        model.predict(gymnasium.make("CartPole-v1").reset())
    with pytest.raises(zoo.ZooError, match="NaN"):
        model.predict(np.full(4, np.nan))


@pytest.mark.parametrize(
    ("algo", "env_id", "steps", "floor"),
    [
        ("forest_ppo", "CartPole-v1", 50_000, 495),
        ("pg_boost", "CartPole-v1", 200_000, 475),
        ("greedy_clone", "CartPole-v0", 100_000, 195),
        ("dist_matching", "CartPole-v0", 100_000, 195),
        ("greedy_forest", "CartPole-v0", 300_000, 195),
    ],
)
def test_the_shipped_settings_solve_cartpole(algo, env_id, steps, floor):
    config = zoo.load_config(algo, env_id, n_timesteps=steps, seed=0)
    result = zoo.train(config, zoo.TrainingOptions(eval_freq=0, verbose=0))
    with zoo.load_agent(result.run.final_model, 10) as agent:
        assert np.mean([episode.score for episode in agent.play(20)]) >= floor
