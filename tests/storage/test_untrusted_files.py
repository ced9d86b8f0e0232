import contextlib
import io
import json
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from quick import ENVIRON, edit_manifest

import zoo
from zoo.config.literals import parse_assignments

RELEASED = Path(__file__).with_name(
    "released"
)  # never make these again: they stand for users' files
SCORES = json.loads((RELEASED / "scores.json").read_text())
ODD_VALUES = [
    None,
    -1,
    0,
    10**12,
    1e308,
    "x",
    "../x",
    [],
    {},
    [[1]],
    {"$name": "os.system"},
    {"$array": "../x"},
]


@pytest.mark.parametrize("algo", SCORES)
def test_released_files_open_and_play_as_they_did(algo):
    with zoo.load_agent(RELEASED / f"{algo}.zip") as agent:
        assert [each.score for each in agent.play(3)] == pytest.approx(SCORES[algo], rel=1e-3)


def loads_or_is_refused(file):
    with contextlib.suppress(zoo.ZooError):
        model = zoo.load_model(file)
        model.observation_space.seed(0)
        with np.errstate(all="ignore"):
            assert (
                model.predict(model.observation_space.sample())[0].shape == model.action_space.shape
            )


@settings(max_examples=150)
@given(
    st.sampled_from(list(SCORES)),
    st.lists(st.integers(0, 99), min_size=1, max_size=5),
    st.sampled_from(ODD_VALUES),
)
def test_any_edit_of_a_manifest_loads_or_is_refused(algo, route, value):
    def change(node):
        for step in route:
            parent, keys = node, list(node if isinstance(node, dict) else range(len(node)))
            key = keys[step % len(keys)]
            if not (isinstance(node := node[key], dict | list) and node):
                break
        parent[key] = value

    edit_manifest(shutil.copy(RELEASED / f"{algo}.zip", "edited.zip"), change)
    loads_or_is_refused("edited.zip")


@settings(max_examples=100)
@given(
    st.sampled_from(list(SCORES)),
    st.integers(0, 99),
    st.integers(0, 400),
    st.binary(min_size=1, max_size=6),
)
def test_any_edit_of_an_array_loads_or_is_refused(algo, member, place, patch):
    edited = io.BytesIO()
    with (
        zipfile.ZipFile(RELEASED / f"{algo}.zip") as source,
        zipfile.ZipFile(edited, "w") as target,
    ):
        names = source.namelist()
        for name in names:
            content = bytearray(source.read(name))
            if name == names[member % len(names)]:
                content[place : place + len(patch)] = patch
            target.writestr(name, content)
    loads_or_is_refused(edited)


@settings(max_examples=300)
@given(
    st.lists(
        st.sampled_from(
            [*"()[]{},=:'\" .-*1e", "dict(", "nn.ReLU", "__import__", "lambda", "\0", "é"]
        ),
        max_size=12,
    )
)
def test_any_assignment_is_plain_data_or_is_refused(pieces):
    with contextlib.suppress(zoo.ZooError):
        assert json.dumps(parse_assignments([f"key:{''.join(pieces)}"]), skipkeys=True).startswith(
            '{"key"'
        )


UNDER_A_CAP = """
import resource, sys, time, psutil, zoo
zoo.load_agent(sys.argv[1]).env.close()
room = psutil.Process().memory_info().vms + (1 << 30)
resource.setrlimit(resource.RLIMIT_AS, (room, room))
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
for path in sys.argv[2:]:
    began = time.process_time()
    try:
        zoo.load_agent(path) if path.endswith("zip") else zoo.load_config("ppo", "CartPole-v1", conf_file=path)
    except zoo.ZooError as error:
        assert time.process_time() - began < 10, path
        print(path, " ".join(str(error).split()))
assert resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - peak < 300_000
"""


def test_bombs_are_refused_under_a_cap_on_memory_and_time():
    stack = {
        "$tuple": [{"$name": "gymnasium.wrappers.FrameStackObservation"}, {"stack_size": 10**9}]
    }
    edits = {
        "wide": ("acer", lambda m: m["options"].update(policy_kwargs={"net_arch": [9000] * 2})),
        "deep": ("ppo", lambda m: m["options"].update(policy_kwargs={"net_arch": [1] * 10**5})),
        "terms": ("power", lambda m: m["options"].update(feature_map="rbf", n_centres=10**6)),
        "stack": ("power", lambda m: m["run"]["recipe"].update(env_wrapper={"$tuple": [stack]})),
        "newer": ("power", lambda m: m.update(format=99)),
    }
    for name, (algo, change) in edits.items():
        edit_manifest(shutil.copy(RELEASED / f"{algo}.zip", f"{name}.zip"), change)
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        header, {"descr": "<f8", "fortran_order": False, "shape": (10**12,)}
    )
    for name, members in {
        "declared": {
            "manifest.json": '{"format": 1, "a": {"$array": "a"}}',
            "a": header.getvalue(),
        },
        "nested": {"manifest.json": "[" * 10**6},
    }.items():
        with zipfile.ZipFile(f"{name}.zip", "w") as archive:
            for member, content in members.items():
                archive.writestr(member, content)
    Path("aliases.yml").write_text(
        "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
    )
    Path("nested.yml").write_text("[" * 10**5)
    Path("stdlib.yml").write_text(
        "default: {policy: MlpPolicy, n_timesteps: 9, env_wrapper: this.s}"
    )
    expected = {
        "wide.zip": "larger network",
        "deep.zip": "larger network",
        "terms.zip": "more than 2,048",
        "stack.zip": "multiply to more",
        "newer.zip": "upgrade Forest Zoo",
        "declared.zip": "corrupt",
        "nested.zip": "corrupt",
        "aliases.yml": "200,000 values",
        "nested.yml": "deeper than 32",
        "stdlib.yml": "not a wrapper",
    }
    command = [sys.executable, "-c", UNDER_A_CAP, RELEASED / "acer.zip", *expected]
    result = subprocess.run(command, env=ENVIRON, capture_output=True, text=True, timeout=200)
    assert result.returncode == 0, result.stderr
    for line, (name, message) in zip(result.stdout.splitlines(), expected.items(), strict=True):
        assert line.startswith(name)
        assert message in line
