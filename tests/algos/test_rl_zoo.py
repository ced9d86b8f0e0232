"""RL Zoo's settings and agents."""

import sys
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import stable_baselines3 as sb3
import torch
from gymnasium import spaces
from quick import BOX_ONLY, QUICK, build
from stable_baselines3.common.atari_wrappers import AtariWrapper

import zoo
from zoo.config.files import read_hyperparams
from zoo.config.resolving import config_from_entry

QUIET = zoo.TrainingOptions(verbose=0, eval_freq=0)


class Reach(gymnasium.Env):
    """A goal env: step along a line to the goal."""

    LINE = spaces.Box(-1, 1, (1,))
    observation_space = spaces.Dict(observation=LINE, achieved_goal=LINE, desired_goal=LINE)
    action_space = LINE

    def compute_reward(self, achieved, desired, info):
        return -(np.abs(achieved - desired)[..., 0] > 0.1).astype(np.float32)

    def seen(self):
        return {"observation": self.place, "achieved_goal": self.place, "desired_goal": self.goal}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place, self.goal = self.np_random.uniform(-1, 1, (2, 1)).astype("f4")
        return self.seen(), {}

    def step(self, action):
        self.place = (self.place + action / 2).clip(-1, 1)
        reward = float(self.compute_reward(self.place, self.goal, {}))
        return self.seen(), reward, False, False, {"effort": float(action[0])}


gymnasium.register("Reach-v0", f"{__name__}:Reach", max_episode_steps=7)


def rl_zoo_run(model, algo, env_id, config="{policy: MlpPolicy}", more=""):
    name = env_id.replace("/", "-")
    (settings := Path("logs", algo, f"{name}_1", name)).mkdir(parents=True)
    (settings / "config.yml").write_text(config)
    (settings / "args.yml").write_text(f"algo: {algo}\nenv: {env_id}\n{more}")
    model.save(settings.parent / f"{name}.zip")
    return settings.parent / f"{name}.zip"


def test_each_of_its_entries_loads_or_names_what_is_missing(monkeypatch):
    folder = Path(find_spec("rl_zoo3").origin).with_name("hyperparams")
    for name in ("rl_zoo3", "rl_zoo3.wrappers"):  # importing it would patch Gymnasium
        monkeypatch.setitem(sys.modules, name, None)
    n_loaded = 0
    for path in set(folder.glob("*.yml")) - {folder / "her.yml"}:
        for name, entry in read_hyperparams(path).items():
            env_id = {"atari": "PongNoFrameskip-v4", "default": "Pendulum-v1"}.get(name, name)
            try:
                config_from_entry(path.stem, env_id, entry, 0, ())
                n_loaded += 1
            except zoo.ZooError as error:
                causes = ("pip install", "cannot import", "is retired", "--gym-packages")
                assert any(cause in str(error) for cause in causes), (path.stem, name)
    assert n_loaded > 150


@pytest.mark.parametrize("algo", BOX_ONLY[1:])
def test_noise_from_an_entry_is_saved_and_resumed(algo):
    settings = {key: x for key, x in QUICK[algo].items() if key != "action_noise"}
    settings |= {"noise_type": "ornstein-uhlenbeck", "noise_std": 0.4, "learning_starts": 50}
    config = zoo.load_config(algo, "BoxCue-v0", hyperparams=settings, n_timesteps=96)
    model = zoo.resume(zoo.train(config, QUIET).run.folder, 160, QUIET).model
    assert (model.action_noise._sigma.tolist(), model.replay_buffer.size()) == ([0.4], 160)
    assert model.predict_values(np.eye(2, dtype="f4")).shape == (2,)


def test_her_trains_resumes_and_plays():
    settings = QUICK["tqc"] | {"replay_buffer_class": "HerReplayBuffer", "learning_starts": 50}
    settings["replay_buffer_kwargs"] = "dict(goal_selection_strategy='future', copy_info_dict=True)"
    config = zoo.load_config("tqc", "Reach-v0", hyperparams=settings, n_timesteps=96)
    first = zoo.train(config, QUIET)
    buffer = zoo.resume(first.run.folder, 200, QUIET).model.replay_buffer
    assert buffer.infos[5, 0]["effort"] == first.model.replay_buffer.infos[5, 0]["effort"]
    assert buffer.ep_length[:98, 0].tolist() == [7] * 91 + [5] * 5 + [7] * 2
    assert zoo.load_model(first.run.final_model).predict(Reach().reset()[0])[0].shape == (1,)


def test_playing_allocates_no_buffer_and_old_dqn_files_open():
    options = {"optimize_memory_usage": True, "buffer_size": 100}
    kwargs = {"handle_timeout_termination": False}
    model = sb3.DQN("MlpPolicy", "CartPole-v1", replay_buffer_kwargs=kwargs, **options)
    model.policy.optimizer = torch.optim.Adam(model.policy.parameters())  # as before SB3 2.4
    model.replay_buffer_kwargs = {}
    more = "device: !!python/name:torch.device ''"
    with zoo.load_agent(rl_zoo_run(model, "dqn", "CartPole-v1", more=more)) as agent:
        assert len(list(agent.play(1))) == 1
        assert agent.model._buffer is None
        assert agent.model.learn(8).replay_buffer.size() == 8


def test_a2c_goes_on_with_adam():
    sb3.A2C("MlpPolicy", "CartPole-v1", use_rms_prop=False).learn(10).save("stock")
    model = zoo.A2C.load("stock", zoo.make_env("CartPole-v1")).learn(10)
    assert type(model.policy.optimizer) is torch.optim.Adam


def test_a_retired_id_plays_its_successor_and_says_so(cli, capsys):
    path = rl_zoo_run(sb3.PPO("MlpPolicy", "Hopper-v4"), "ppo", "Hopper-v3")
    for asked, played in ((None, "Hopper-v4"), ("Hopper-v3", "Hopper-v4"), ("Hopper-v5",) * 2):
        with zoo.load_agent(path, env_id=asked) as agent:
            assert agent.env_id == played
        assert f"Hopper-v3 is retired, so this plays {played}" in capsys.readouterr().err
    assert "Mean reward" in cli("enjoy --algo ppo --env Hopper-v5 -n 1")
    assert "is retired; did you mean" in cli("train --env LunarLander-v2", status=2)


def test_an_agent_of_a_v5_game_sees_sixteen_frames_a_step():
    kwargs = {"features_extractor_kwargs": {"features_dim": 4}}
    model = sb3.A2C("CnnPolicy", AtariWrapper(gymnasium.make("ALE/Pong-v5")), policy_kwargs=kwargs)
    config = "env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]"
    with zoo.load_agent(rl_zoo_run(model, "a2c", "ALE/Pong-v5", config)) as agent:
        agent.env.reset()
        frames = [agent.env.step(np.array([0]))[3][0]["episode_frame_number"] for _ in range(2)]
    assert frames[1] - frames[0] == 16


def test_ars_makes_as_many_updates_with_any_number_of_envs():
    def weights(n_envs):
        settings = {"n_envs": n_envs}
        config = zoo.load_config(
            "ars", "CartPole-v1", hyperparams=settings, n_timesteps=300, seed=0
        )
        return zoo.train(config, QUIET).model.weights

    assert torch.equal(weights(1), weights(8))


def test_stock_sb3_opens_a_normalised_model_with_its_env():
    env = zoo.make_env(zoo.EnvRecipe(env_id="CartPole-v1", normalize={}))
    build("ppo", env, n_steps=128).save("first")
    zoo.load_model("first").save("again")
    assert sb3.PPO.load("again", gymnasium.make("CartPole-v1")).n_envs == 1
