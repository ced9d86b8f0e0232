"""Starting from a rule, a model or logs, as a user would."""

from pathlib import Path

import numpy as np
import pytest
from quick import build, score
from stable_baselines3.common.monitor import load_results

import zoo
from zoo.errors import ZooError


def dearest(observation, action_masks):
    return np.flatnonzero(action_masks)[-1]


def balance(observation):
    return int(observation[2] + 0.3 * observation[3] + 0.02 * observation[1] > 0)


def robot(seen):
    kind, load = seen["job"]
    return {"force": 2 + 6 * load["weight"], "grip": (kind + 1,)}


def test_a_rule_is_kept_from_the_first_episode_and_never_needed_again(cli, monkeypatch):
    Path("house.py").write_text("def rule(o, action_masks): return action_masks.nonzero()[0][-1]")
    monkeypatch.syspath_prepend(".")
    monkeypatch.setattr(zoo.imitate, "__defaults__", (4000, ()))
    assert "agrees with" in cli(
        "train --env Menu-v0 --teacher house:rule -n 4000 -params n_steps:16"
    )
    scores = load_results("logs/forest_ppo/Menu-v0_1").r
    assert min(scores[:100].mean(), scores[-100:].mean()) > 4.7
    assert b"house" not in zoo.find_model().read_bytes()
    assert "first legal of" in cli(
        "distill --teacher house:rule --env Menu-v0 --max-leaves 1 -n 500"
    )


def test_a_forest_improves_on_a_poor_rule():
    model = build("forest_ppo", "BoxCue-v0")
    zoo.imitate(model, lambda observation: [3.4 + 1.2 * observation[1]], 800)
    assert score(model, "BoxCue-v0") == pytest.approx(0.9, abs=0.01)
    assert score(model.learn(8000), "BoxCue-v0") > 0.97


def test_a_rule_sees_nested_observations_as_the_env_gave_them():
    model = build("forest_ppo", "Robot-v0")
    assert zoo.imitate(model, robot, 1600) > 0.95


def test_a_normalised_network_teaches_in_the_envs_own_units():
    recipe = zoo.EnvRecipe(env_id="Echo-v0", normalize={})
    build("ppo", zoo.make_env(recipe, 4)).learn(1500).save("teacher")
    model = build("forest_ppo", "Echo-v0")
    zoo.imitate(model, "teacher.zip", 800)
    assert score(model, "Echo-v0") == 10


@pytest.mark.parametrize(
    ("rule", "message"),
    [
        (lambda seen: 9, "gave 9, which is not in Discrete"),
        (lambda seen: 0.5, "gave 0.5, which is not in"),
        (lambda seen: None, "gave None"),
        (lambda seen: 0, "mask forbids"),
        (lambda seen: seen["speed"], "raised IndexError"),
        ("no_such_module:rule", "cannot import"),
    ],
)
def test_a_bad_rule_is_named_before_anything_is_written(rule, message):
    config = zoo.load_config("forest_ppo", "Menu-v0")
    with pytest.raises(ZooError, match=message):
        zoo.train(config, zoo.TrainingOptions(teacher=rule))
    assert not Path("logs").exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--algo ppo --teacher a:b", "only forest_ppo starts from a teacher"),
        ("--teacher m:f --dataset x.csv", "--dataset cannot go with --teacher"),
        ("--offline --env CartPole-v1", "needs --dataset"),
        ("--dataset x.csv", "no such file"),
    ],
)
def test_contradictions(cli, flags, message):
    assert message in cli(f"train {flags}", status=2)


@pytest.mark.parametrize("name", ["logs.csv", "logs.parquet", "robot-v0"])
def test_collected_logs_read_back_as_they_were(name):
    logs = zoo.collect(robot, name, 40, "Robot-v0")
    read = zoo.read_logs(name, (logs.observation_space, logs.action_space), logs.names)
    for field in ("observations", "actions", "terminated", "ended", "masks"):
        np.testing.assert_equal(getattr(read, field), getattr(logs, field))
    np.testing.assert_allclose(read.rewards, logs.rewards)
    assert logs.returns == pytest.approx(1, abs=1e-5)
    with pytest.raises(ZooError, match="never written over"):
        zoo.collect(robot, name, 40, "Robot-v0")


def test_minari_itself_opens_what_was_collected_with_the_envs_own_observations():
    import minari

    recipe = zoo.EnvRecipe(env_id="Counter-v0", normalize={}, frame_stack=2)
    zoo.collect(build("ppo", zoo.make_env(recipe)), "counting-v0", 6)
    episodes = list(minari.MinariDataset("counting-v0/data"))
    assert [each.observations.ravel().tolist() for each in episodes] == [[0, 1, 2, 3]] * 2


def test_logs_of_mixed_quality_give_more_than_cloning(rng):
    def mostly_wrong(observation):
        return int(observation[0]) ^ int(rng.random() < 0.7)

    logs, scores = zoo.collect(mostly_wrong, None, 3000, "Echo-v0"), []
    for prefers_better in (True, False):
        zoo.fit_to_logs(model := build("forest_ppo", "Echo-v0"), logs, prefers_better)
        scores.append(score(model, "Echo-v0"))
    assert scores[0] > 9 > 4 > logs.returns.mean() > scores[1]


def test_from_a_table_alone_to_an_explanation_a_tree_and_c(cli):
    zoo.collect(balance, "pole.csv", 1500, "CartPole-v1")
    report = cli("train --dataset pole.csv")
    assert "held-out" in report
    assert "no score" in report
    assert "angle" in cli("explain")
    assert "agrees with the forest" in cli("distill --max-leaves 2")
    cli("export -o tree.c")
    assert "ANGLE" in Path("tree.c").read_text()
    assert "names no env" in cli("enjoy", status=2)
    model = zoo.find_model("forest_ppo")
    assert "Mean reward: 500" in cli(f"enjoy --model {model} --env CartPole-v1 --n-episodes 1")


def test_with_an_env_logs_are_a_start(cli):
    zoo.collect(dearest, "menu.parquet", 1000, "Menu-v0")
    cli("train --env Menu-v0 --dataset menu.parquet -n 500 -params n_steps:16")
    assert load_results("logs/forest_ppo/Menu-v0_1").r.mean() > 4.5
    cli("train --env Menu-v0 --dataset menu.parquet --offline")
    cli("collect -o again.csv -n 10")
    assert zoo.read_logs("again.csv").returns.tolist() == [5, 5]
