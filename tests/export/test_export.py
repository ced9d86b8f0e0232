"""Exports are fed the env's raw observations, keep their own state, and must act as the agent does."""

import ctypes
import itertools
import runpy
import shlex
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from quick import QUICK, ROOT
from toy_envs import ACTIONS, OBSERVATIONS, UNIT, Cue

import zoo
from zoo.envs.masks import MaskReader
from zoo.policies import tracing
from zoo.spaces import assemble, parts_of, split


def mixed():
    names = (
        "offset",
        "huge",
        "discrete",
        "many_categories",
        "multi_discrete",
        "multi_binary",
        "image",
    )
    space = spaces.Dict({name: OBSERVATIONS[name][0] for name in names})
    shown = [{name: OBSERVATIONS[name][1][cue] for name in names} for cue in (0, 1)]
    return Cue(space, ACTIONS["multi_discrete"][0], shown, ACTIONS["multi_discrete"][1])


def two_boxes():
    shown = [{"a": np.float32([cue]), "b": np.float32([cue, 0.5])} for cue in (0, 1)]
    space = spaces.Dict(a=UNIT, b=spaces.Box(0, 1, (2,)))
    return Cue(space, ACTIONS["integer_box"][0], shown, ACTIONS["integer_box"][1])


# By name, or each worker of any test would import this module, and torch with it.
gymnasium.register("Mixed-v0", f"{__name__}:mixed")
gymnasium.register("TwoBoxes-v0", f"{__name__}:two_boxes")
STACK = {"frame_stack": 3, "normalize": True}
FORESTS = [
    ("forest_ppo", "Pendulum-v1", STACK),
    ("forest_ppo", "Mixed-v0", {}),
    ("forest_ppo", "TwoBoxes-v0", {"frame_stack": 2}),
    ("forest_ppo", "PongNoFrameskip-v4", {"n_envs": 1}),
    ("forest_ppo", "Robot-v0", {}),
    ("forest_ppo", "Echo-v0", {"frame_stack": 2, "env_kwargs": {"quirk": "nanoseconds"}}),
    ("shipped", "Breakout-ramNoFrameskip-v4", {}),
]
TREES = [
    ("tree", "Pendulum-v1", STACK),
    ("tree", "Robot-v0", {}),
    ("tree", "Menu-v0", {"env_kwargs": {"kind": "several"}}),
    ("tree", "TwoBoxes-v0", {}),
    ("tree", "Blackjack-v1", {}),
]
OTHERS = [
    ("acer", "CartPole-v1", STACK),
    ("vpg", "DictCue-v0", {}),
    ("power", "Pendulum-v1", {"feature_map": "joint_angle"}),
    ("hireps", "CartPole-v1", {"feature_map": "rbf"}),
    ("ppo", "Pendulum-v1", STACK),
    ("sac", "Pendulum-v1", {}),
    ("dqn", "CartPole-v1", {}),
    ("crossq", "Pendulum-v1", {}),
    ("ppo_lstm", "Pendulum-v1", {}),
    ("maskable_ppo", "Menu-v0", {"env_kwargs": {"kind": "bits"}}),
]


def trained(algo, env_id, settings):
    if algo == "shipped":
        return zoo.load_agent(zoo.find_model(env_id=env_id), deterministic=True)
    if algo == "tree":
        with trained("forest_ppo", env_id, settings) as teacher:
            found = zoo.distill(
                teacher, max_leaves=4, n_timesteps=1, n_episodes=2, seed=0, verbose=0
            )
        return zoo.load_agent(found.run.final_model)
    settings = QUICK[algo] | {"n_envs": 4} | settings
    config = zoo.load_config(algo, env_id, hyperparams=settings, n_timesteps=300, seed=0)
    run = zoo.train(config, zoo.TrainingOptions(verbose=0, eval_freq=0)).run
    return zoo.load_agent(run.final_model, deterministic=True)


def decisions(agent):
    """(raw observation, whether an episode begins, the mask, the agent's action) for real play."""
    steps, starts, read_masks = [], [0], MaskReader(agent.env)

    def note(observations, actions):
        action = flat(split(actions[0], parts_of(agent.env.action_space)))
        steps.append((agent.env.unwrapped.observations, len(steps) in starts, read_masks(), action))

    for _ in agent.play(20, on_decision=note, on_step=lambda _: len(steps) < 400):
        starts.append(len(steps))
    return steps


def flat(parts, dtype=float):
    parts = parts.values() if isinstance(parts, dict) else [parts]
    return np.concatenate([np.ravel(part).astype(dtype) for part in parts])


def assert_same(actions, steps):
    np.testing.assert_allclose(actions, [step[3] for step in steps], atol=2e-4)


@pytest.mark.parametrize(("algo", "env_id", "settings"), FORESTS + TREES[:2] + OTHERS)
def test_onnx_acts_as_the_agent_does(algo, env_id, settings):
    with trained(algo, env_id, settings) as agent:
        zoo.export_onnx(agent, "agent.onnx")
        steps = decisions(agent)
    assert str(ROOT).encode() not in Path("agent.onnx").read_bytes()
    session = onnxruntime.InferenceSession("agent.onnx")
    dtypes = {"float": "f4", "double": "f8", "uint8": "u1", "int64": "i8"}
    blank = {
        each.name: np.zeros([1, *each.shape[1:]], dtypes[each.type[7:-1]])
        for each in session.get_inputs()
        if each.name.startswith(("history", "weights", "hidden", "cell"))
    }
    names, actions, state = [each.name for each in session.get_outputs()], [], {}

    def run(inputs):
        results = dict(zip(names, session.run(None, inputs), strict=True))
        return results, flat({k: x for k, x in results.items() if k.startswith("action")})

    for raw, is_first, masks, _ in steps:
        parts = {f".{k}": x for k, x in raw.items()} if isinstance(raw, dict) else {"": raw}
        inputs = {f"observation{key}": part for key, part in parts.items()}
        inputs |= {"episode_start": np.array([is_first])} if algo == "hireps" else {}
        inputs |= {} if masks is None else {"action_masks": masks}
        results, action = run(inputs | (blank if is_first else state))
        state = {name: results[f"next_{name}"] for name in blank}
        assert results["valid"]
        actions.append(action)
    assert_same(actions, steps)

    for name, value in inputs.items():
        if value.dtype.kind == "f" or name == "action_masks":
            bad = np.full_like(value, np.nan if value.dtype.kind == "f" else False)
            results, action = run(inputs | blank | {name: bad})
            assert not results["valid"]
            assert not (action > -1e18).any()


def test_the_traced_angle_is_numpys():
    y, x = np.array(list(itertools.product([0.0, -0.0, 1, -1, 0.3, -7], repeat=2))).T
    found = tracing._angle(torch.tensor(y), torch.tensor(x))
    np.testing.assert_allclose(found, np.arctan2(y, x), atol=1e-6)


def compiled(*sources):
    strict = ["-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *strict, *sources, "-o", "agent.so"], check=True)
    return ctypes.CDLL(str(Path("agent.so").resolve()))


@pytest.mark.parametrize(
    ("algo", "env_id", "settings"),
    [*FORESTS, *TREES, ("greedy_forest", "Menu-v0", {}), ("tree", "Mixed-v0", {})],
)
def test_c_acts_as_the_agent_does(algo, env_id, settings):
    with trained(algo, env_id, settings) as agent:
        zoo.export_c(agent, "agent.c")
        steps = decisions(agent)
    library, source = compiled("agent.c"), Path("agent.c").read_text()
    kinds = {"unsigned char": "u1", "float": "f4", "double": "f8", "long double": np.longdouble}
    dtype = next(kind for name, kind in kinds.items() if f"typedef {name} zoo_value;" in source)
    actions, history = [], []

    def act(seen, masks):
        action = np.zeros(expected.size, "f8" if "double zoo_action" in source else np.long)
        arrays = [seen, np.array(history, dtype), *([] if masks is None else [masks]), action]
        return library.zoo_act(*(each.ctypes for each in arrays)), action

    for raw, is_first, masks, expected in steps:  # noqa: B007
        seen = flat(raw, dtype)
        if is_first:
            history = [0 * seen] * ((agent.recipe.frame_stack or 1) - 1)
        status, action = act(seen, masks)
        assert status == 0
        history = [*history, seen][1:]
        actions.append(action)
    assert_same(actions, steps)

    faults = [(seen * np.nan, masks)] * (dtype != "u1") + (
        [] if masks is None else [(seen, masks & False)]
    )
    for status, action in itertools.starmap(act, faults):
        assert (status, (action > -1e18).any()) == (1, False)


@pytest.mark.parametrize(("algo", "env_id", "settings"), TREES)
def test_python_acts_as_the_tree_does(algo, env_id, settings):
    with trained(algo, env_id, settings) as agent:
        zoo.export_python(agent, "policy.py")
        steps, keys = decisions(agent), parts_of(agent.env.action_space)
    assert "import" not in Path("policy.py").read_text()
    act, space = runpy.run_path("policy.py")["act"], gymnasium.make(env_id).observation_space
    actions, history = [], []
    for raw, is_first, masks, _ in steps:
        seen = (
            assemble(space, {k: x[0] for k, x in raw.items()}) if isinstance(raw, dict) else raw[0]
        )
        history = [] if is_first else history
        more = [history] * ("frame_stack" in settings) + ([] if masks is None else [masks[0]])
        actions.append(flat(split(act(seen, *more), keys)))
        history = [*history, seen]
    assert_same(actions, steps)


def test_two_agents_fit_in_one_program_whatever_their_names(cli):
    names = ["*/ int x; /*", "x\\", "if", "if"]
    cli(f"train --algo forest_ppo -n 1000 -params {shlex.quote(f'feature_names:{names}')}")
    cli("distill --max-leaves 4 -n 1 --n-episodes 2")
    for algo in ("forest_ppo", "tree"):
        assert "once compiled" in cli(f"export --algo {algo} -o {algo}.c --prefix {algo}")
    assert compiled("forest_ppo.c", "tree.c").tree_act
    Path("both.c").write_text('#include "forest_ppo.c"\n#include "tree.c"\n')
    assert compiled("both.c").forest_ppo_act
    cli("export --algo tree -o policy.py")
    assert runpy.run_path("policy.py")["act"]([0, 0, 0.1, 1]) == 1


@pytest.mark.parametrize(("name", "size"), [("agent.c", 12_000), ("agent.onnx", 30_000)])
def test_a_forest_shrinks_to_fit(cli, name, size):
    output = cli(f"export --algo forest_ppo --env CartPole-v1 -o {name} --max-bytes {size}")
    assert "before  500.00" in output
    assert float(output.split("after")[1].split()[0]) > 450
    if name == "agent.c":
        subprocess.run(["cc", "-c", name, "-o", name := "agent.o"], check=True)
    assert Path(name).stat().st_size <= size
    assert "zoo distill" in cli(
        "export --algo forest_ppo --env CartPole-v1 -o a.c --max-bytes 99", 2
    )


def test_the_command_names_what_it_cannot_do(cli):
    assert "Exported" in cli("export --env CartPole-v1 -o 'my agent.c'")
    assert "int zoo_act" in Path("my agent.c").read_text()
    assert "--format" in cli("export -o agent.bin", status=2)
    cli("train --algo vpg -n 10")
    assert "only forests" in cli("export -o agent.c", status=2)
    assert "only forests" in cli("explain", status=2)
