import subprocess
import sys
from dataclasses import replace

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import TimeLimit
from stable_baselines3.common.atari_wrappers import AtariWrapper
from toy_envs import Doubled

from zoo import EnvRecipe, ZooError, make_env
from zoo.envs.atari import AtariOptions, make_atari

BREAKOUT = "Breakout-ramNoFrameskip-v4"


def first_episode(env, rng):
    """The learner's rewards and ends, up to the first score."""
    env.seed(0)
    env.reset()
    rewards, n_ends = [], 0
    while True:
        _, reward, done, (info,) = env.step(rng.integers(env.action_space.n, size=1))
        rewards.append(reward.item())
        n_ends += done.item()
        if "episode" in info:
            return rewards, n_ends, info["episode"]


@pytest.mark.parametrize(
    ("env_id", "frameskip", "sticky"),
    [
        (BREAKOUT, 1, 0),
        ("Pong-ram-v0", (2, 5), 0.25),
        ("SpaceInvaders-ramDeterministic-v4", 3, 0),
        ("ALE/MsPacman-ram-v5", 4, 0.25),
    ],
)
def test_ram_ids(env_id, frameskip, sticky):
    kwargs = gymnasium.spec(env_id).kwargs
    assert (kwargs["frameskip"], kwargs["repeat_action_probability"]) == (frameskip, sticky)
    assert kwargs["obs_type"] == "ram"


def test_importing_zoo_only_registers_ids():
    code = f"import sys, zoo, gymnasium as g; g.spec('{BREAKOUT}'); exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


@pytest.mark.parametrize("wrappers", [(), ((AtariWrapper, {}),)])
@pytest.mark.parametrize("env_id", [BREAKOUT, "ALE/Breakout-ram-v5"])
def test_observations_are_the_true_ram_four_frames_apart(rng, env_id, wrappers):
    env = make_env(EnvRecipe(env_id=env_id, env_wrapper=wrappers))
    env.reset()
    (ale,) = env.get_attr("ale")
    for action in rng.integers(4, size=(10, 1)):
        frame = ale.getEpisodeFrameNumber()
        np.testing.assert_array_equal(env.step(action)[0][0], ale.getRAM())
        assert ale.getEpisodeFrameNumber() == frame + 4


def test_the_learner_sees_clipped_lives_but_scores_are_whole_games():
    game = "SpaceInvaders-ramNoFrameskip-v4"
    rewards, n_ends, episode = first_episode(make_env(game), np.random.default_rng(0))
    raw, n_raw_ends, _ = first_episode(make_env(game, training=False), np.random.default_rng(0))
    assert (n_ends, n_raw_ends) == (3, 1)
    assert rewards == np.sign(raw).tolist()
    assert episode["r"] == sum(raw) > sum(rewards)


def test_an_agent_that_never_fires_still_finishes_breakout():
    env = make_env(BREAKOUT, training=False)
    env.reset()
    assert any(env.step(np.zeros(1, int))[2][0] for _ in range(1000))


def test_normalised_ram_is_declared_as_floats():
    env = make_env(EnvRecipe(env_id=BREAKOUT, normalize={}, frame_stack=2))
    env.reset()
    observation = env.step(np.ones(1, int))[0]
    assert env.observation_space.dtype == observation.dtype == np.float32
    assert observation.min() < 0


@pytest.mark.parametrize(
    ("env_id", "shape"),
    [
        ("PongNoFrameskip-v4", (84, 84, 1)),
        ("ALE/Pong-v5", (84, 84, 1)),
        ("LunarLander-v3", (8,)),
        ("Hopper-v5", (11,)),
        ("FlappyBird-v0", (12,)),
    ],
)
def test_every_family_steps(env_id, shape):
    env = make_env(env_id)
    env.reset()
    assert env.step(np.array([env.action_space.sample()]))[0].shape == (1, *shape)
    assert env.render_mode is None


def test_flappy_bird_is_capped_unless_told_otherwise():
    assert make_env("FlappyBird-v0").get_attr("spec")[0].max_episode_steps == 1000
    longer = EnvRecipe(env_id="FlappyBird-v0", env_kwargs={"max_episode_steps": 5000})
    assert make_env(longer).get_attr("spec")[0].max_episode_steps == 5000


def test_scores_are_raw_even_when_a_wrapper_ends_the_episode(rng):
    wrappers = ((Doubled, {}), (TimeLimit, {"max_episode_steps": 4}))
    rewards, _, episode = first_episode(
        make_env(EnvRecipe(env_id="Constant-v0", env_wrapper=wrappers)), rng
    )
    assert (rewards, episode["r"], episode["l"]) == ([2] * 4, 4, 4)


def test_quick_envs_stay_in_one_process():
    assert make_env("Constant-v0", 2).n_processes == 1


def test_the_id_in_a_recipe_cannot_import_a_module():
    with pytest.raises(ZooError, match="--gym-packages this"):
        make_env(EnvRecipe(env_id="this:Env-v0"))
    assert "this" not in sys.modules


@pytest.mark.parametrize("env_id", [BREAKOUT, "MsPacman-ram-v4", "ALE/Breakout-ram-v5"])
def test_a_seed_gives_the_same_game_on_a_new_emulator_and_a_used_one(env_id):
    env = make_env(env_id, training=False)

    def play():
        env.seed(7)
        return [env.reset(), *(env.step(np.array([step % 4]))[0] for step in range(150))]

    np.testing.assert_array_equal(play(), play())


@pytest.mark.parametrize(
    "kwargs", [{}, {"max_num_frames_per_episode": 200, "full_action_space": True}]
)
def test_our_quick_ram_step_is_ale_pys(rng, kwargs):
    ours = make_atari(gymnasium.spec("ALE/Breakout-ram-v5"), kwargs, AtariOptions()).env
    theirs = gymnasium.make("ALE/Breakout-ram-v5", **kwargs)
    np.testing.assert_equal(ours.reset(seed=1), theirs.reset(seed=1))
    is_over = False
    while not is_over:
        action = rng.integers(theirs.action_space.n)
        found, expected = ours.step(action), theirs.step(action)
        np.testing.assert_equal(found[:4], expected[:4])
        is_over = expected[2] or expected[3]


def test_a_ram_ids_own_time_limit_holds():
    spec = replace(gymnasium.spec(BREAKOUT), max_episode_steps=10)
    env = make_atari(spec, {}, AtariOptions())
    env.reset(seed=0)
    assert any(env.step(0)[3] for _ in range(10))
