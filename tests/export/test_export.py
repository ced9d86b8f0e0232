"""Exports are fed the env's raw observations, keep their own state, and must act as the agent does."""

import ctypes
import subprocess
from pathlib import Path

import gymnasium
import numpy as np
import onnxruntime
import pytest
from gymnasium import spaces
from quick import QUICK, ROOT
from toy_envs import ACTIONS, OBSERVATIONS, UNIT, Cue

import zoo


def mixed():
    names = ("offset", "huge", "discrete", "multi_discrete", "multi_binary", "image")
    space = spaces.Dict({name: OBSERVATIONS[name][0] for name in names})
    shown = [{name: OBSERVATIONS[name][1][cue] for name in names} for cue in (0, 1)]
    return Cue(space, ACTIONS["multi_discrete"][0], shown, ACTIONS["multi_discrete"][1])


def two_boxes():
    shown = [{"a": np.float32([cue]), "b": np.float32([cue, 0.5])} for cue in (0, 1)]
    space = spaces.Dict(a=UNIT, b=spaces.Box(0, 1, (2,)))
    return Cue(space, ACTIONS["integer_box"][0], shown, ACTIONS["integer_box"][1])


gymnasium.register("Mixed-v0", mixed)
gymnasium.register("TwoBoxes-v0", two_boxes)
STACK = {"frame_stack": 3, "normalize": True}
FORESTS = [
    ("forest_ppo", "Pendulum-v1", STACK),
    ("forest_ppo", "Mixed-v0", {}),
    ("forest_ppo", "TwoBoxes-v0", {"frame_stack": 2}),
    ("forest_ppo", "PongNoFrameskip-v4", {"n_envs": 1}),
    ("shipped", "Breakout-ramNoFrameskip-v4", {}),
]
OTHERS = [
    ("acer", "CartPole-v1", STACK),
    ("vpg", "DictCue-v0", {}),
    ("power", "Pendulum-v1", {"feature_map": "joint_angle"}),
    ("hireps", "CartPole-v1", {"feature_map": "rbf"}),
    ("ppo", "Pendulum-v1", STACK),
    ("sac", "Pendulum-v1", {}),
    ("dqn", "CartPole-v1", {}),
]


def trained(algo, env_id, settings):
    if algo == "shipped":
        return zoo.load_agent(zoo.find_model(env_id=env_id), deterministic=True)
    settings = QUICK[algo] | {"n_envs": 4} | settings
    config = zoo.load_config(algo, env_id, hyperparams=settings, n_timesteps=300, seed=0)
    run = zoo.train(config, zoo.TrainingOptions(verbose=0)).run
    return zoo.load_agent(run.final_model, deterministic=True)


def decisions(agent):
    """(raw observation, whether an episode begins, the agent's action) for real play."""
    steps, starts = [], [0]

    def note(observations, actions):
        steps.append((agent.env.unwrapped.observations, len(steps) in starts, actions[0]))

    for _ in agent.play(8, on_decision=note, on_step=lambda _: len(steps) < 400):
        starts.append(len(steps))
    return steps


def assert_same(actions, steps):
    np.testing.assert_allclose(
        np.reshape(actions, (len(steps), -1)),
        np.reshape([step[2] for step in steps], (len(steps), -1)),
        atol=2e-4,
    )


@pytest.mark.parametrize(("algo", "env_id", "settings"), FORESTS + OTHERS)
def test_onnx_acts_as_the_agent_does(algo, env_id, settings):
    with trained(algo, env_id, settings) as agent:
        zoo.export_onnx(agent, "agent.onnx")
        steps = decisions(agent)
    assert str(ROOT).encode() not in Path("agent.onnx").read_bytes()
    session = onnxruntime.InferenceSession("agent.onnx")
    dtypes = {"tensor(float)": "f4", "tensor(double)": "f8", "tensor(uint8)": "u1"}
    blank = {
        each.name: np.zeros([1, *each.shape[1:]], dtypes[each.type])
        for each in session.get_inputs()
        if each.name.startswith(("history", "weights"))
    }
    names, actions, state = [each.name for each in session.get_outputs()], [], {}
    for raw, is_first, _ in steps:
        inputs = (
            {f"observation.{k}": v for k, v in raw.items()}
            if isinstance(raw, dict)
            else {"observation": raw}
        )
        if algo == "hireps":
            inputs["episode_start"] = np.array([is_first])
        results = dict(
            zip(names, session.run(None, inputs | (blank if is_first else state)), strict=True)
        )
        state = {name: results[f"next_{name}"] for name in blank}
        actions.append(results["action"][0])
    assert_same(actions, steps)


@pytest.mark.parametrize(
    ("algo", "env_id", "settings"), [*FORESTS, ("greedy_forest", "CartPole-v1", {})]
)
def test_c_acts_as_the_agent_does(algo, env_id, settings, tmp_path):
    with trained(algo, env_id, settings) as agent:
        zoo.export_c(agent, "agent.c")
        steps = decisions(agent)
    strict = ["-std=c99", "-pedantic", "-Wall", "-Werror", "-shared", "-fPIC"]
    subprocess.run(["cc", *strict, "agent.c", "-o", "agent.so"], check=True)
    library, source = ctypes.CDLL(str(tmp_path / "agent.so")), Path("agent.c").read_text()
    dtype = next(
        kind
        for name, kind in (("char", "u1"), ("float", "f4"), ("double", "f8"))
        if f"{name} zoo_value;" in source
    )
    actions, history = [], []
    for raw, is_first, expected in steps:
        flat = np.concatenate(
            [
                np.ravel(part).astype(dtype)
                for part in (raw.values() if isinstance(raw, dict) else [raw])
            ]
        )
        if is_first:
            history = [0 * flat] * ((agent.recipe.frame_stack or 1) - 1)
        action = np.zeros(expected.size, "f8" if "double zoo_action" in source else np.long)
        library.zoo_act(flat.ctypes, np.array(history, dtype).ctypes, action.ctypes)
        history = [*history, flat][1:]
        actions.append(action)
    assert_same(actions, steps)


def test_the_command_names_what_it_cannot_do(cli):
    assert "Exported" in cli("export --env CartPole-v1 -o 'my agent.c'")
    assert "int zoo_act" in Path("my agent.c").read_text()
    assert "--format" in cli("export -o agent.bin", status=2)
    cli("train --algo vpg -n 10")
    assert "only forests" in cli("export -o agent.c", status=2)
    assert "only forests" in cli("explain", status=2)
