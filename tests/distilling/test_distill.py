import re
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from quick import QUICK, build
from toy_envs import Cue

import zoo
from zoo.experiment import distilling

QUIET = {"n_timesteps": 5000, "n_episodes": 10, "seed": 0, "verbose": 0}


def test_what_is_printed_is_what_plays_and_every_command_takes_it(cli):
    output = cli("distill --env CartPole-v1 --max-leaves 4 -n 1e5 --n-episodes 20")
    assert "round 4 of" in output
    assert float(re.search(r"the tree, \d leaves +(\S+)", output)[1]) >= 475
    rules = re.search(r"^if .*?\n\n", output, re.S | re.M)[0]
    for index, name in enumerate(
        ("cart position", "cart velocity", "pole angle", "pole angular velocity")
    ):
        rules = rules.replace(name, f"x[{index}]")
    rules = compile(rules.replace("left", "x[4] = 0").replace("right", "x[4] = 1"), "", "exec")
    model, seen = (
        zoo.load_model(zoo.find_model("tree")),
        np.random.default_rng(0).normal(0, 0.1, (500, 5)),
    )
    for x in seen:
        exec(rules, {"x": x})
    np.testing.assert_array_equal(model.predict(seen[:, :4])[0], seen[:, 4])
    assert "pole ang" in zoo.why(model, seen[0, :4], env="CartPole-v1").because[0]

    assert "tree/CartPole-v1_1" in cli("enjoy -n 1")
    assert "Saving video" in cli("record_video -n 3")
    assert "fresh episodes" in cli("plot -x steps")
    assert "| tree " in cli("benchmark -f logs --n-episodes 2")
    assert "Teacher: " + str(zoo.find_model("forest_ppo", "CartPole-v1")) in cli(
        "distill --algo forest_ppo --env CartPole-v1 --max-leaves 1 -n 1 --n-episodes 2"
    )


def test_a_seed_repeats_it():
    teacher = build("forest_ppo", "Pendulum-v1").learn(2000)
    one, same, other = (
        zoo.distill(teacher, max_leaves=3, **QUIET | {"seed": x}) for x in (1, 1, 2)
    )
    assert one.rules == same.rules != other.rules


@pytest.mark.parametrize(
    ("algo", "env_id"),
    [
        ("ppo", "Cue-v0"),
        ("dqn", "Cue-v0"),
        ("hireps", "Cue-v0"),
        ("sac", "BoxCue-v0"),
        ("ppo_lstm", "Cue-v0"),
        ("maskable_ppo", "Menu-v0"),
    ],
)
def test_any_teacher_gives_a_tree_in_the_envs_own_units(algo, env_id):
    settings = QUICK[algo] | {"normalize": True, "frame_stack": 2, "n_envs": 4}
    config = zoo.load_config(algo, env_id, hyperparams=settings, n_timesteps=2000, seed=0)
    teacher = zoo.train(config, zoo.TrainingOptions(verbose=0, eval_freq=0)).run.final_model
    found = zoo.distill(teacher, max_leaves=2, **QUIET)
    assert found.kept_share > 0.9
    with zoo.load_agent(found.run.final_model) as agent:
        assert agent.recipe.normalize is None
        assert [episode.score for episode in agent.play(10)] == found.tree.scores


def parity(n_bits):
    shown = [np.float32([code >> bit & 1 for bit in range(n_bits)]) for code in range(2**n_bits)]
    return Cue(
        gymnasium.spaces.Box(0, 1, (n_bits,)), shown=shown, best=[int(x.sum() % 2) for x in shown]
    )


gymnasium.register("Parity-v0", f"{__name__}:parity", kwargs={"n_bits": 4})


def test_the_smallest_good_tree_is_kept_or_there_is_none(monkeypatch):
    monkeypatch.setattr(distilling, "SIZES", (1, 2, 3))
    found = zoo.distill(build("forest_ppo", "Cue-v0").learn(1000), **QUIET | {"n_episodes": 50})
    assert (found.n_leaves, list(found.by_size), found.kept_share) == (2, [1, 2], 1)
    assert (found.run.folder / "sizes.png").is_file()
    found = zoo.distill(build("forest_ppo", "Parity-v0").learn(6000), **QUIET | {"n_episodes": 200})
    assert "No small tree is good enough" in str(found)


def test_compare_distils_a_forest_of_each_seed(cli, monkeypatch):
    flags = "--envs Cue-v0 -n 600 --seeds 1 -params n_envs:4 n_steps:32 tree.max_leaves:2"
    assert re.search(r"\| tree +\| 1 +\| 1 ", cli(f"compare --algos tree forest_ppo {flags}"))


def test_bad_input_is_refused_before_any_work(cli):
    assert "bad value 999 for max_leaves" in cli("distill --max-leaves 999", status=2)
    assert "distilled, not tuned" in cli("train --algo tree -optimize", status=2)
    assert not list(Path().iterdir())
    with pytest.raises(zoo.ZooError, match="registered id"):
        zoo.distill(build("forest_ppo", Cue()))
