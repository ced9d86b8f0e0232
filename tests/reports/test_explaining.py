import json
import re
from pathlib import Path

import imageio_ffmpeg
import numpy as np
import pytest
from gymnasium import spaces
from PIL import Image
from quick import ENVIRON, build, launch
from toy_envs import Cue

import zoo
from zoo.reports.explanation_plots import shown_outputs
from zoo.trees.attribution import Attribution


def test_attribution_equals_a_walk_down_each_tree(rng):
    forest = build("forest_ppo", depth=3, linear_step=0).learn(512).policy.forest
    x = rng.normal(0, 0.1, (60, 4)).astype(np.float32)
    expected = {}
    for tree, leaves in zip(forest, forest.leaf_indices(x), strict=False):
        for level, column in enumerate(tree.columns):
            before, after = (
                np.array(
                    [tree.leaves[leaves[leaves >> k == leaf >> k]].mean(axis=0) for leaf in leaves]
                )
                for k in (3 - level, 2 - level)
            )
            expected[column.tolist()] = expected.get(column.tolist(), 0) + after - before
    found = {
        (x.features[0], x.features[-1], (*x.weights, 0)[1]): x.added
        for x in Attribution(forest, x).shares()
    }
    assert found.keys() == expected.keys()
    for column, added in found.items():
        np.testing.assert_allclose(added, expected[column], atol=1e-5)


@pytest.mark.parametrize("env_id", ["Breakout-ramNoFrameskip-v4", "Pendulum-v1"])
def test_contributions_sum_to_the_forests_output(cli, env_id):
    report = cli(f"explain --algo forest_ppo --env {env_id} -n 500 -o out")
    saved = np.load("out/contributions.npz")
    np.testing.assert_allclose(
        saved["base"] + saved["contributions"].sum(axis=1), saved["outputs"], atol=1e-3
    )
    assert {"features.png", "pairs.png", "effects.png", "episode.png"} < {
        p.name for p in Path("out").iterdir()
    }
    expected = (
        "angular velocity"
        if "Pend" in env_id
        else "ram[72] (paddle x) - ram[99] (ball x): low values favour RIGHT"
    )
    assert expected in report


def test_names_come_from_the_config(cli):
    cli(
        """train --algo forest_ppo --env Cue-v0 -n 2000 -params "feature_names:['$red', 'green']" """
    )
    cli("explain")
    with zoo.load_agent(zoo.find_model()) as agent:
        assert zoo.explain(agent).feature_names == ["$red", "green"]


def test_pixels_get_a_heat_map(cli):
    cli("train --algo forest_ppo --env PongNoFrameskip-v4 -n 128 --eval-freq 0 -params n_envs:2")
    cli("explain -n 50")
    assert Path("explanation/map.png").is_file()


@pytest.mark.parametrize(
    ("env_id", "size"),
    [
        ("Breakout-ramNoFrameskip-v4", (160, 210)),
        ("CartPole-v1", (600, 400)),
        ("LunarLander-v3", (600, 400)),
        ("FlappyBird-v0", (288, 512)),
    ],
)
def test_videos_move(cli, env_id, size):
    cli(f"train --algo pg_boost --env {env_id} -n 8 --eval-freq 0 -params n_envs:1 n_steps:8")
    cli("record_video -n 12")
    cli("record_video -n 12 -o film.gif")
    video = Path(
        f"logs/pg_boost/{env_id}_1/videos/final-model-pg_boost-{env_id}-step-0-to-step-12.mp4"
    )
    header, *frames = imageio_ffmpeg.read_frames(str(video))
    assert (header["size"], len(frames)) == (size, 12)
    assert frames[0] != frames[-1]
    with Image.open("film.gif") as gif:
        assert gif.size == size
        assert gif.n_frames > 1


def test_mujoco_is_filmed_with_no_display(cli):
    cli(
        "train --algo pg_boost --env InvertedPendulum-v5 -n 8 --eval-freq 0 -params n_envs:1 n_steps:8"
    )
    environ = {name: value for name, value in ENVIRON.items() if "DISPLAY" not in name}
    with launch("record_video -n 3 -o film.mp4", env=environ) as process:
        output = process.communicate(timeout=200)[0]
    assert (process.returncode, output) == (0, "Saving video to film.mp4\n")
    assert len(set(list(imageio_ffmpeg.read_frames("film.mp4"))[1])) > 10


def test_an_env_that_cannot_draw_is_named(cli):
    cli("train --algo pg_boost --env Cue-v0 -n 8")
    assert "Cue-v0 cannot draw itself" in cli("record_video", status=2)


def test_a_fresh_clone_plays_breakout_well(cli):
    output = cli("enjoy -n 1")
    assert "Breakout" in output
    assert float(output.split("Mean reward: ")[1].split()[0]) > 200


def test_categories_are_summed_and_noise_is_not_dressed_up():
    space = spaces.Dict(kind=spaces.Discrete(30), noise=spaces.Box(0, 1, (1,)))
    noise = np.random.default_rng(0).random((600, 1), np.float32)
    shown = [{"kind": index % 30, "noise": each} for index, each in enumerate(noise)]
    env = Cue(space, spaces.Discrete(9), shown, [8 * (index % 3 > 0) for index in range(600)])
    model = build("forest_ppo", env, n_steps=512).learn(8000)
    found = zoo.explain(model, env=env, max_steps=300)
    assert [(field.name, field.matters) for field in found.fields] == [
        ("kind", True),
        ("noise[0]", False),
    ]
    assert [effect.name for effect in found.effects] == ["kind"]
    assert shown_outputs(found) == list(range(9))

    linear = found.steps.x @ model.policy.forest.slopes.T
    linear, whole = (found.preferences(x - x.mean(axis=0)) for x in (linear, found.outputs))
    assert found.linear_share == pytest.approx((linear * whole).sum() / (whole**2).sum(), abs=1e-3)
    zoo.write_explanation(found, "out")
    assert "Its linear part makes" in Path("out/report.txt").read_text()


@pytest.mark.parametrize("distilled", [False, True])
def test_the_page_stands_alone_and_names_stay_text(cli, distilled):
    names = "['a', 'b', '</script><b>x', '<img src=y>']"
    cli(f'train --algo forest_ppo -n 3000 -params "feature_names:{names}"')
    if distilled:
        cli("distill --max-leaves 3 -n 1 --n-episodes 2")
    cli("explain -n 100")
    page = Path("explanation/report.html").read_text()
    assert (page.count("</script>"), page.count("<img src=y")) == (1, 0)
    assert "&lt;img src=y&gt;" in page
    assert set(re.findall(r'(?:src|href)="(\w+):', page)) <= {"data"}
    steps = json.loads(re.search(r"const steps = (.*);", page)[1])
    assert all(f'id="leaf-{step["leaf"]}"' in page and step["picture"] for step in steps)
    assert sum(map(float, re.findall(r"([\d.]+)% of steps", page))) == pytest.approx(100, abs=0.5)


def test_why_adds_up_to_the_forests_preference():
    with zoo.load_agent(zoo.find_model("forest_ppo", "CartPole-v1")) as agent:
        seen = np.array([0, 0, 0.1, 0.5])
        reason, logits = zoo.why(agent, seen), agent.model.policy.outputs(seen[None])[0]
    assert (reason.action, reason.decision) == (1, "right")
    total = sum(float(line.split()[0]) for line in reason.because)
    assert total == pytest.approx(logits[1] - logits[0], abs=0.05)
