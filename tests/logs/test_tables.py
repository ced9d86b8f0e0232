"""Tables as people save them."""

from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

import zoo
from zoo.logs.steps import Names

CLEAN = """episode,heat,fuel,action,reward,done
1,20.5,gas,wait,0,false
1,21,oil,burn,1.5,true
2,1e1,gas,burn,-1,false
"""


def read(text, *args, encoding="utf-8"):
    Path("logs.csv").write_bytes(text.encode(encoding))
    return zoo.read_logs("logs.csv", *args)


def content(logs):
    arrays = (logs.observations, logs.actions, logs.rewards, logs.terminated, logs.ended)
    return [*arrays, logs.names.options, list(logs.names.categories.values())]


def test_a_clean_table():
    logs = read(CLEAN)
    assert logs.observations["numbers"].tolist() == [[20.5], [21], [10]]
    assert logs.observations["categories"].tolist() == [[0], [1], [0]]
    assert logs.names == Names(["heat", "fuel"], ["burn", "wait"], {"fuel": ["gas", "oil"]})
    assert (logs.actions[None].tolist(), logs.returns.tolist()) == ([1, 0, 0], [1.5, -1])
    assert (logs.terminated.tolist(), logs.ended.tolist()) == ([0, 1, 0], [0, 1, 1])


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.upper(),
        CLEAN.replace("gas,burn", "Gas,BURN"),
        "\n\n" + CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", "\n,,,,,\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("true", "1").replace("false", "0").strip(),
        CLEAN.replace("gas", '"gas"').replace("heat", '"heat"'),
        "".join(f"{k or ''},{line}\n" for k, line in enumerate(CLEAN.splitlines())),
        "\n".join(CLEAN.splitlines()[k] for k in (0, 1, 3, 2)),
    ],
)
def test_a_table_as_a_spreadsheet_saves_it_reads_the_same(text):
    np.testing.assert_equal(content(read(text)), content(read(CLEAN)))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("21", "n/a"), "row 3, column 'heat': 'n/a' is no finite number"),
        ("\n" + CLEAN.replace("21", ""), "row 4, column 'heat': it is empty"),
        (CLEAN.replace("-1", "inf"), "row 4, column 'reward'"),
        (CLEAN.replace("oil", ""), "row 3, column 'fuel': it is empty"),
        (CLEAN.replace("true", "2"), "row 3, column 'done'"),
        (CLEAN.replace(",", ";").replace("1.5", "1,5"), "row 2, column 'heat': it has a point"),
        (CLEAN.replace("fuel", "HEAT"), "two columns are called 'heat'"),
        (CLEAN.replace("reward", "profit"), "no column 'reward'"),
        (CLEAN.replace("true", "true,7"), "line 3"),
        (CLEAN.splitlines()[0], "no rows"),
        ("", "cannot read logs.csv"),
        (",".join(f"x{k}" for k in range(5000)), "the limit is 4,096"),
    ],
)
def test_a_fault_is_named(text, message):
    with pytest.raises(zoo.ZooError, match=message):
        read(text)


def test_another_encoding_is_named():
    with pytest.raises(zoo.ZooError, match="not UTF-8"):
        read(CLEAN, encoding="utf-16")


def test_columns_are_matched_to_an_envs_by_name():
    env = (spaces.Box(0, 99, (2,)), spaces.Discrete(2)), Names(["fuel", "heat"], ["wait", "burn"])
    text = CLEAN.replace("gas", "3").replace("oil", "4")
    logs = read(text, *env)
    assert (logs.observations[None][1].tolist(), logs.actions[None].tolist()) == (
        [4, 21],
        [0, 1, 1],
    )
    with pytest.raises(zoo.ZooError, match=r"row 2, column 'action': unknown action 'wiat'"):
        read(text.replace("wait", "wiat"), *env)
    with pytest.raises(zoo.ZooError, match="none for 'heat'"):
        read(text.replace("heat", "warmth"), *env)


def test_a_minari_file_cannot_choose_code_to_run():
    Path("set/data").mkdir(parents=True)
    Path("set/data/metadata.json").write_text('{"env_spec": "{\\"entry_point\\": \\"os:abort\\"}"}')
    with pytest.raises(zoo.ZooError, match="never chooses an env"):
        zoo.read_logs("set")


def test_an_accent_is_one_action_however_it_is_composed(tmp_path):
    path = tmp_path / "accents.csv"
    path.write_text("x,action,reward,done\n1,caf\u00e9,0,0\n2,cafe\u0301,0,0\n3,tea,0,1\n", "utf-8")
    assert zoo.read_logs(path).action_space.n == 2
