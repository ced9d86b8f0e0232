from pathlib import Path

import pytest
import torch
from gymnasium.wrappers import TimeLimit
from hypothesis import given
from hypothesis import strategies as st
from stable_baselines3.common.callbacks import StopTrainingOnMaxEpisodes
from toy_envs import Doubled

from zoo import ZooError, load_config
from zoo.config.files import write_entry
from zoo.config.literals import parse_assignments, parse_value

CLEAN = """\
# Réglages
base: &base
  policy: MlpPolicy
  n_timesteps: 1000000
  gamma: 0.9
CartPole-v1:
  <<: *base
  normalize: true
  learning_rate: 0.001
"""


def config_of(content, env_id="CartPole-v1", algo="ppo", **kwargs):
    Path("my file.yml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(algo, env_id, conf_file="my file.yml", seed=0, **kwargs)


def with_lines(lines, **kwargs):
    return config_of(CLEAN + "".join(f"  {line}\n" for line in lines.splitlines()), **kwargs)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace("\n", "\r\n\r\n").encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("1000000", "1e6").replace("0.001", "1e-3").replace("true", "True"),
        CLEAN.replace("1000000", "'1e6'").replace("0.9", '"0.9"').replace("true", "'true'"),
        CLEAN.replace("1000000", "!!float 1e6"),
        CLEAN.replace("1000000", "1_000_000").replace("true", "yes"),
    ],
)
def test_files_as_people_save_them(content):
    assert config_of(content).model_dump(exclude="entry") == config_of(CLEAN).model_dump(
        exclude="entry"
    )


def test_rl_zoos_forms():
    config = with_lines(
        """clip_range: lin_0.2
policy_kwargs: "dict(net_arch=dict(pi=[64], vf=[32]),
    activation_fn=nn.ReLU, optimizer_class=th.optim.AdamW, optimizer_kwargs=dict(eps=1e-5))"
env_wrapper:
  - toy_envs.Doubled
  - gymnasium.wrappers.TimeLimit: {max_episode_steps: 9}
callback: {stable_baselines3.common.callbacks.StopTrainingOnMaxEpisodes: {max_episodes: 2}}
monitor_kwargs: dict(info_keywords=('is_success',))""",
        hyperparams={"normalize": "{'norm_obs': False, 'norm_reward': True}"},
    )
    assert config.options["clip_range"](0.25) == pytest.approx(0.05)
    assert config.options["policy_kwargs"] == {
        "net_arch": {"pi": [64], "vf": [32]},
        "activation_fn": torch.nn.ReLU,
        "optimizer_class": torch.optim.AdamW,
        "optimizer_kwargs": {"eps": 1e-5},
    }
    assert config.recipe.env_wrapper == ((Doubled, {}), (TimeLimit, {"max_episode_steps": 9}))
    assert config.callback == ((StopTrainingOnMaxEpisodes, {"max_episodes": 2}),)
    assert config.recipe.monitor_kwargs.info_keywords == ("is_success",)
    assert (config.recipe.normalize.norm_obs, config.recipe.normalize.gamma) == (False, 0.9)


def test_one_entry_wins():
    names = ["default", "atari", "atari_ram", "mujoco", "Pong-v4"]
    content = "".join(
        f"{name}: {{policy: MlpPolicy, n_timesteps: {n + 1}}}\n" for n, name in enumerate(names)
    )

    def chosen(env_id, **kwargs):
        return names[config_of(content, env_id, **kwargs).n_timesteps - 1]

    ids = ["Acrobot-v1", "ALE/Pong-v5", "Pong-ram-v4", "Hopper-v5", "Pong-v4"]
    assert [chosen(env_id) for env_id in ids] == names
    assert chosen("ALE/Pong-v5", env_kwargs={"obs_type": "ram"}) == "atari_ram"


def test_precedence():
    config = with_lines(
        "env_kwargs: {a: 1, b: 2}",
        hyperparams={"gamma": 0.5, "n_timesteps": 7},
        env_kwargs={"b": 3},
        n_timesteps=9,
    )
    assert (config.options["gamma"], config.n_timesteps) == (0.5, 9)
    assert config.recipe.env_kwargs == {"a": 1, "b": 3}


def test_forests_never_see_normalised_observations():
    config = load_config("forest_ppo", "CartPole-v1", hyperparams={"normalize": True})
    assert (config.recipe.normalize.norm_obs, config.recipe.normalize.norm_reward) == (False, True)


def test_a_python_file_may_hold_real_classes():
    Path("settings.py").write_text(
        "import torch\nhyperparams = {'default': dict(policy='MlpPolicy', n_timesteps=5,"
        " policy_kwargs=dict(activation_fn=torch.nn.ELU))}"
    )
    config = load_config("ppo", "CartPole-v1", conf_file="settings.py")
    assert config.options["policy_kwargs"] == {"activation_fn": torch.nn.ELU}


def test_the_config_of_an_rl_zoo_run_is_read_safely():
    content = (
        "!!python/object/apply:collections.OrderedDict\n"
        "- - - n_timesteps\n    - 50.0\n  - - policy\n    - MlpPolicy\n"
    )
    assert config_of(content).n_timesteps == 50


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("normalize: false", "line 10: the key 'normalize' appears twice"),
        ("policy:", "lack 'policy'"),
        ("gama: 0.5", "did you mean 'gamma'"),
        ("gamma: 1.5", "bad value 1.5 for gamma"),
        ("n_steps: true", "bad value True for n_steps"),
        ("n_envs: 0", "bad value 0 for n_envs"),
        ("clip_range: cos_0.1", "did you mean 'lin_0.1'"),
        ("policy: MlpPolcy", "did you mean 'MlpPolicy'"),
        ("policy_kwargs: dict(activation_fn=nn.Relu)", "did you mean 'nn.ReLU'"),
        ("policy_kwargs: dict(a=open('x', 'w'))", "only literals"),
        ("policy_kwargs: {activation_fn: os.system}", "never choose what is imported"),
        ("callback: {os.mkdir: {path: x}}", "not a wrapper, a callback or a policy"),
        ("callback: {numpy.save: {file: x, arr: 1}}", "not a BaseCallback"),
        ("env_wrapper: missing.Wrapper", "cannot import"),
        ("gamma: !!python/object/apply:os.mkdir [x]", "constructor"),
        ("gamma: " + "[" * 500 + "]" * 500, "nested deeper"),
        ("gamma: &self [*self]", "alias"),
        (
            "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(40)),
            "more than",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_bad_configs_name_their_cause(lines, message):
    with pytest.raises(ZooError, match=message):
        with_lines(lines)
    assert not Path("x").exists()


def test_assignments():
    items = [
        "obs_type:ram",
        "a:true",
        "lr:lin_0.001",
        "n:1e5",
        "url:a:b",
        "s:'1'",
        "t:(1,-2)",
        "z:None",
    ]
    assert parse_assignments(items) == {
        "obs_type": "ram",
        "a": True,
        "lr": "lin_0.001",
        "n": 1e5,
        "url": "a:b",
        "s": "1",
        "t": (1, -2),
        "z": None,
    }


LITERALS = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text(), inner),
    max_leaves=8,
)


@given(LITERALS)
def test_any_literal_reads_back(value):
    assert parse_value(repr(value)) == value


def test_words_and_numbers_within_arguments_are_read_as_values():
    config = with_lines(
        """env_kwargs: {a: None, b: "False", c: {d: ["1e-3", 'null']}, e: "(1, 2)", f: "0700", g: "'None'", h: "[x] y"}
env_wrapper: {toy_envs.Noted: {note: None}}""",
        env_kwargs={"i": "False"},
    )
    expected = {"a": None, "b": False, "c": {"d": [0.001, None]}, "e": (1, 2), "f": "0700"}
    assert config.recipe.env_kwargs == expected | {"g": "None", "h": "[x] y", "i": "False"}
    assert config.recipe.env_wrapper[0][1] == {"note": None}
    write_entry(Path("again.yml"), "CartPole-v1", config.entry)
    assert load_config("ppo", "CartPole-v1", conf_file="again.yml").recipe == config.recipe
    with pytest.raises(ZooError, match="'none' is ambiguous"):
        with_lines("env_kwargs: {a: none}")


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("Cartpole-v1: {gamma: 0.5}", "did you mean 'CartPole-v1'"),
        ("CartPole: {gamma: 0.5}", "did you mean 'CartPole-v1'"),
        ("CartPol-v1: {gamma: 0.5}", "did you mean 'CartPole-v1'"),
        ("gamma: 0.5", "'gamma' in my file.yml is in no entry"),
        ("n_timesteps: 9", "'n_timesteps' in my file.yml is in no entry"),
        ("env_kwargs: {a: 1}", "'env_kwargs' in my file.yml is in no entry"),
    ],
)
def test_nothing_is_overlooked_beside_the_default_entry(more, message):
    default = "default: {policy: MlpPolicy, n_timesteps: 5}\nCartPole-v0: {}\nOther-v3: {}\n"
    assert config_of(default).n_timesteps == 5
    with pytest.raises(ZooError, match=message):
        config_of(default + more)


def test_a_typed_id_may_name_its_module():
    config = load_config("ppo", "awkward_envs:Echo-v0")
    assert (config.recipe.env_id, config.packages) == ("Echo-v0", ("awkward_envs",))
