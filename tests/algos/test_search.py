import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from quick import build, score

import zoo
from zoo.policies.bases import make_basis


class TwoPeaks(gymnasium.Env):
    observation_space = spaces.Box(-1, 1, (1,))
    action_space = spaces.Box(-1, 1, (1,))

    def reset(self, *, seed=None, options=None):
        return np.zeros(1, np.float32), {}

    def step(self, action):
        return np.zeros(1, np.float32), -((abs(action[0]) - 0.5) ** 2), True, False, {}


def collect(model):
    model._setup_learn(1)
    return model._collect()


def test_the_candidates_of_a_start_share_it_across_waves():
    starts = collect(build("hireps", population=6, n_starts=3)).contexts.reshape(3, 6, -1)
    assert (starts == starts[:, :1]).all()
    assert len(np.unique(starts[:, 0], axis=0)) == 3


def test_each_return_is_that_of_one_episode_with_its_own_weights():
    model = build("power", population=6, n_starts=1)
    seed = np.random.default_rng(0).integers(2**31, size=1)[0]
    trials, env = collect(model), gymnasium.make("CartPole-v1")
    for weights, expected in zip(trials.weights, trials.returns[0], strict=True):
        (seen, _), total, is_over = env.reset(seed=int(seed)), 0, False
        while not is_over:
            seen, reward, *ends, _ = env.step(model.policy.act_with(weights, seen[None])[0])
            total, is_over = total + reward, any(ends)
        assert total == expected


@pytest.mark.parametrize("options", [{"covariance_step": 1}, {"variance_decay": True}])
def test_the_covariance_cannot_collapse(options):
    model = build("power", TwoPeaks(), population=2, n_starts=1, min_std=0.1, **options).learn(200)
    assert np.linalg.eigvalsh(model.policy.covariance).min() >= 0.01 - 1e-12


@pytest.mark.parametrize("algo", ["power", "hireps"])
@pytest.mark.parametrize("feature_map", ["identity", "polynomial", "joint_angle", "rbf"])
def test_every_feature_map_learns_box_actions(algo, feature_map):
    model = build(algo, "BoxCue-v0", feature_map=feature_map, degree=2, std_init=0.3).learn(1500)
    assert score(model, "BoxCue-v0") > 0.9


def test_feature_maps_worked_values():
    def features(name, *row):
        return make_basis(name, len(row), 2, True, [(0, 1)], 2)(np.array([row]))[0]

    assert features("identity", 2, 3).tolist() == [2, 3, 1]
    assert features("polynomial", 2, 3).tolist() == [4, 6, 2, 9, 3, 1]
    assert features("joint_angle", 0, -1, 3).tolist() == [0.25, -1.5, -0.5, 9, 3, 1]
    np.testing.assert_allclose(features("rbf", 1), np.array([np.exp(-2), 1]) / (1 + np.exp(-2)))
    with pytest.raises(zoo.ZooError, match="more than 2,048"):
        features("rbf", *[0] * 128)


def test_two_options_settle_on_two_equal_peaks():
    model = build(
        "hireps",
        TwoPeaks(),
        population=100,
        n_starts=1,
        std_init=0.5,
        kl_bound=0.3,
        covariance_step=1,
    )
    peaks = model.learn(2500).policy.mean[:, -1, -1]
    np.testing.assert_allclose(np.sort(peaks), [-0.5, 0.5], atol=0.1)


def test_an_option_holds_until_its_episode_ends():
    model = build("hireps", "Cue-v0")
    model.policy.gate[0] = [-1, 1]
    cues = np.eye(2, dtype=np.float32)
    _, first = model.predict(cues, deterministic=True)
    _, later = model.predict(cues[::-1], first, np.array([False, True]), deterministic=True)
    assert not np.array_equal(*first[0])
    np.testing.assert_array_equal(later[0], first[0][[0, 0]])


def test_a_normaliser_does_not_clip_the_returns():
    recipe = zoo.EnvRecipe(env_id="Constant-v0", env_kwargs={"reward": 100}, normalize={})
    assert set(collect(build("power", zoo.make_env(recipe, 4))).returns.ravel()) == {1000}


def test_statistics_change_between_epochs_only():
    env = zoo.make_env(zoo.EnvRecipe(env_id="Pendulum-v1", normalize={}), 4)
    model, counts = build("power", env, n_starts=1), []
    model.learn(3200, lambda *_: counts.append(env.obs_rms.count) or True)
    assert len(set(counts)) == 2
    assert env.obs_rms.count == pytest.approx(3204, abs=1)
