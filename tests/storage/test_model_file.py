import base64
import json
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import torch
from gymnasium import spaces
from quick import build, edit_manifest

import zoo
from zoo.storage.atomic import atomic_write
from zoo.storage.model_file import read_model_file, write_model_file
from zoo.storage.values import decode, encode


@pytest.mark.parametrize(
    "value",
    [
        {"a": (1, [2.5, None]), "$tuple": "é", 3: True},
        {"$array": "arrays/0.npy"},
        spaces.Dict([("z", spaces.Discrete(3, start=-1)), ("a", spaces.MultiBinary([2, 2]))]),
        spaces.Box(-np.inf, 3, (2, 2), np.float64),
        spaces.Box(0, 1, (), np.uint8),
        spaces.MultiDiscrete([2, 3], np.int32, start=[1, 1]),
        [torch.nn.ReLU, torch.optim.AdamW],
    ],
    ids=str,
)
def test_values_survive(value):
    write_model_file("file", {"value": encode(value)})
    assert repr(decode(read_model_file("file")["value"])) == repr(value)


def test_a_lambda_schedule_is_stored_by_its_values():
    build("forest_ppo", step_size=lambda remaining: remaining**2).save("model")
    assert zoo.load_model("model").step_size(0.3) == pytest.approx(0.09)


def test_an_option_changed_after_construction_is_saved():
    model = build("forest_ppo")
    model.gamma = 0.5
    model.save("model")
    assert zoo.load_model("model").gamma == 0.5
    assert zoo.ForestPPO.load("model", gamma=0.25).gamma == 0.25


def test_stock_ppo_opens_our_file_without_needing_zoo():
    kwargs = {"net_arch": [8], "activation_fn": torch.nn.ELU}
    model = build("ppo", policy_kwargs=kwargs, learning_rate="lin_0.01").learn(256)
    model.save("model")
    observations = np.random.default_rng(0).normal(size=(50, 4))
    for loaded in (stable_baselines3.PPO.load("model"), zoo.load_model("model")):
        found = loaded.predict(observations, deterministic=True)[0]
        np.testing.assert_array_equal(found, model.predict(observations, deterministic=True)[0])
    data = json.loads(zipfile.ZipFile("model.zip").read("data"))
    pickles = [value[":serialized:"] for value in data.values() if ":serialized:" in str(value)]
    assert not any(b"zoo." in base64.b64decode(pickled) for pickled in pickles)


def test_each_file_holds_its_own_normaliser():
    env = zoo.make_env(zoo.EnvRecipe(env_id="CartPole-v1", normalize={}), 4)
    model = build("ppo", env).learn(256)
    model.save("early")
    early_mean = env.obs_rms.mean.copy()
    model.learn(256)
    loaded = zoo.load_model("early", zoo.make_env("CartPole-v1"))
    np.testing.assert_array_equal(loaded.get_vec_normalize_env().obs_rms.mean, early_mean)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda manifest: manifest.update(format=99), "upgrade"),
        (lambda manifest: manifest.update(algorithm="this:s"), "unknown algorithm"),
        (lambda manifest: manifest["options"].update(policy={"$name": "this.s"}), "gym-packages"),
        (lambda manifest: manifest["options"].update(depth=40), "bad value 40 for depth"),
        (lambda manifest: manifest["options"].update(depth=2), "depth 2"),
        (lambda manifest: manifest.pop("state"), "corrupt"),
        (lambda manifest: manifest.update(run=[manifest["observation_space"]]), "corrupt"),
        (lambda manifest: manifest.update(run=json.loads("[" * 99 + "]" * 99)), "nested deeper"),
    ],
)
def test_an_edited_file_is_refused(change, message):
    build("forest_ppo").learn(256).save("model")
    edit_manifest("model.zip", change)
    with pytest.raises(zoo.ZooError, match=f"cannot load model: .*{message}"):
        zoo.load_model("model")
    assert "this" not in sys.modules


def test_a_truncated_or_flipped_file_is_refused():
    model = build("forest_ppo").learn(256)
    model.save("model")
    whole = Path("model.zip").read_bytes()
    flipped = bytearray(whole)
    flipped[whole.index(model.policy.forest.leaves.tobytes())] ^= 1
    for damaged in (b"", whole[: len(whole) // 2], flipped):
        Path("model.zip").write_bytes(damaged)
        with pytest.raises(zoo.ZooError, match="corrupt"):
            zoo.load_model("model")


def test_a_zip_bomb_is_refused():
    with zipfile.ZipFile("bomb.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("arrays/0.npy", bytes(100 << 20))
    with pytest.raises(zoo.ZooError, match="unpacks to more"):
        zoo.load_model("bomb")


def test_the_wrong_class_or_env_is_named():
    build("pg_boost").save("model")
    with pytest.raises(zoo.ZooError, match="holds a pg_boost model"):
        zoo.ForestPPO.load("model")
    with pytest.raises(zoo.ZooError, match="trained on another env"):
        zoo.load_model("model", zoo.make_env("Acrobot-v1"))


def test_a_failed_write_keeps_the_old_file(tmp_path):
    path = tmp_path / "file"
    path.write_bytes(b"old")
    with pytest.raises(RuntimeError), atomic_write(path) as file:
        file.write(b"half")
        raise RuntimeError
    assert [each.read_bytes() for each in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("algo", ["forest_ppo", "ppo"])
def test_a_policy_given_as_its_class_loads(algo):
    algorithm = zoo.get_algorithm(algo)
    algorithm(algorithm.policy_aliases["MlpPolicy"], "CartPole-v1").save("model")
    assert type(zoo.load_model("model").policy) is algorithm.policy_aliases["MlpPolicy"]
