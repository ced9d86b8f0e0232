import io
import json
import os
import pickle
import socket
import subprocess
import sys
import threading
import zipfile
from http.server import ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
import stable_baselines3
import yaml
from huggingface_hub import ModelCard, constants, hf_api
from loopback_hub import READ_ONLY_TOKEN, TOKEN, Hub
from quick import ENVIRON, LEARNERS, QUICK, cue_for

import zoo

PUSH = "push_to_hub -orga me --n-episodes 3 --no-render"
PULL = "load_from_hub --algo pg_boost --env CartPole-v1 -orga me -f pulled"
TRAIN = "train --algo pg_boost -n 200 -params n_envs:2 n_steps:20"


def point_the_client_at(address, monkeypatch):
    """The client reads HF_ENDPOINT once, at import."""
    template = address + "/{repo_id}/resolve/{revision}/{filename}"
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
    monkeypatch.setattr(hf_api.api, "endpoint", address)


@pytest.fixture(autouse=True)
def repos(monkeypatch, tmp_path):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.repos = {}
        threading.Thread(target=server.serve_forever, args=(0.02,)).start()
        point_the_client_at(f"http://127.0.0.1:{server.server_port}", monkeypatch)
        monkeypatch.setattr(constants, "HF_TOKEN_PATH", str(tmp_path / "no token"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        # The caller's own setting may be longer than the HTTP client can wait for a socket.
        monkeypatch.setattr(constants, "HF_HUB_ETAG_TIMEOUT", constants.DEFAULT_ETAG_TIMEOUT)
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        monkeypatch.setenv("HF_TOKEN", TOKEN)
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        yield server.repos
        server.shutdown()


def latest(repo):
    return [*repo["commits"].values()][-1]


def everything_in(files):
    """The bytes of every file, and of every member of the zips among them."""
    content = b"".join(files.values())
    for archive in (
        zipfile.ZipFile(io.BytesIO(each)) for name, each in files.items() if name.endswith(".zip")
    ):
        content += b"".join(map(archive.read, archive.namelist()))
    return content


@pytest.mark.parametrize("algo", LEARNERS)
def test_every_algorithm_comes_back_the_same(algo, repos, monkeypatch):
    monkeypatch.setattr("zoo.hub.pushing.draw_curves", lambda *_: False)  # slow, and tested below
    env_id, settings = cue_for(algo), QUICK[algo] | {"normalize": True}
    config = zoo.load_config(algo, env_id, hyperparams=settings, n_timesteps=100)
    model_file = zoo.train(config, zoo.TrainingOptions(verbose=0)).run.final_model
    repo_id = zoo.push_to_hub(model_file, "me", n_episodes=4)
    with zoo.load_agent(zoo.load_from_hub(algo, env_id, "pulled", "me").final_model) as agent:
        scores = [each.score for each in agent.play(4)]
    assert scores == pytest.approx(
        json.loads(latest(repos[repo_id])["results.json"])["episode_rewards"]
    )


def test_the_card_is_valid_its_commands_work_and_nothing_private_leaves(cli, repos, tmp_path):
    Path("mine.yml").write_text(
        f"default: {{policy: MlpPolicy, n_steps: 64, normalize: true, callback: [{{stable_baselines3.common.callbacks.CheckpointCallback: {{save_freq: 99, save_path: {tmp_path}/saved}}}}]}}"
    )
    cli(f"train --algo ppo -n 128 -c {tmp_path}/mine.yml -f {tmp_path}/runs -tb {tmp_path}/tb")
    cli(
        f"push_to_hub -orga me -n 5 --n-episodes 3 --private -f {tmp_path}/runs --load-last-checkpoint"
    )
    files = latest(repos["me/ppo-CartPole-v1"])
    assert repos["me/ppo-CartPole-v1"]["private"]
    assert set(files) == {
        *("ppo-CartPole-v1.zip", "config.yml", "args.yml", "env_kwargs.yml", "vec_normalize.pkl"),
        *("train_eval_metrics.zip", "results.json", "README.md", "replay.mp4", "curve.png"),
    }
    for private in (str(tmp_path), sys.prefix, TOKEN):
        assert private.encode() not in everything_in(files)
    card, results = ModelCard(files["README.md"].decode()), json.loads(files["results.json"])
    [evaluation] = card.data.eval_results
    assert evaluation.dataset_type == "CartPole-v1"
    outputs = [
        cli(f"{line[8:]}{' --n-episodes 3' * ('enjoy' in line)}")
        for line in card.text.splitlines()
        if line.startswith("    zoo ")
    ]
    assert len(outputs) == 3
    assert f"Mean reward: {evaluation.metric_value}" in outputs[1]
    assert len(results["episode_seeds"]) == results["n_eval_episodes"] == 3

    cli(f"{PUSH} -f {tmp_path}/runs")
    assert "replay.mp4" not in latest(repos["me/ppo-CartPole-v1"])


def test_revisions_numbers_and_force(cli, repos):
    for steps in (40, 80):
        cli(f"{TRAIN} -n {steps}")
        cli(PUSH)
    first = [*repos["me/pg_boost-CartPole-v1"]["commits"]][1]
    cli(PULL)
    cli(f"{PULL} --revision {first}")
    assert "--force" in cli(f"{PULL} --exp-id 2", status=2)

    def steps():
        return [
            zoo.load_model(zoo.find_model(folder="pulled", exp_id=n)).num_timesteps for n in (1, 2)
        ]

    assert steps() == [80, 40]
    cli(f"{PULL} --exp-id 2 --force")
    assert steps() == [80, 80]


def test_each_refusal_has_its_own_message(cli, repos, monkeypatch):
    cli(TRAIN)
    assert "Nothing was uploaded" in cli(f"{PUSH} --dry-run")
    assert Path("hub/pg_boost-CartPole-v1/README.md").is_file()
    assert "bad repo name" in cli(f"{PUSH} -name a/b", status=2)
    assert "no repo me/pg_boost-CartPole-v1" in cli(PULL, status=2)
    assert "is gated" in cli(f"{PULL} -orga gated", status=2)
    assert "no permission to read" in cli(f"{PULL} -orga closed", status=2)
    monkeypatch.setenv("HF_TOKEN", "")
    assert "no Hugging Face token" in cli(f"{PULL} -orga closed", status=2)
    for token, message in (
        ("", "no Hugging Face token"),
        ("hf_x", "refused your token"),
        (READ_ONLY_TOKEN, "no permission to write"),
    ):
        monkeypatch.setenv("HF_TOKEN", token)
        assert message in cli(PUSH, status=2)
    assert not repos
    monkeypatch.setenv("HF_TOKEN", TOKEN)
    cli(PUSH)
    assert "is public" in cli(f"{PUSH} --private", status=2)
    assert "no such revision" in cli(f"{PULL} --revision v9", status=2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        point_the_client_at(f"http://127.0.0.1:{closed.getsockname()[1]}", monkeypatch)
        assert "cannot reach" in cli(PUSH, status=2)
        assert "cannot reach" in cli(PULL, status=2)
    assert not Path("pulled").exists()


@pytest.mark.parametrize(
    "secret",
    [
        "{'X-Key':'hunter2'}",
        "http://x/?apikey=hunter2",
        "'host=db password=hunter2'",
        "{'hunter2':1}",
    ],
)
def test_free_text_is_pushed_only_once_it_is_allowed(cli, repos, secret):
    cli(f'{TRAIN} --env Constant-v0 --env-kwargs "marker:{secret}" reward:2')
    refusal = cli(PUSH, status=2)
    assert "hunter2" in refusal
    assert "--allow-text marker;" in refusal
    assert not repos
    cli(f"{PUSH} --env-kwargs marker:None")
    assert b"hunter2" not in everything_in(latest(repos["me/pg_boost-Constant-v0"]))
    cli(f"{PUSH} --allow-text marker")
    assert b"hunter2" in latest(repos["me/pg_boost-Constant-v0"])["env_kwargs.yml"]


def test_a_wrappers_text_is_shown_before_it_is_pushed(cli, repos):
    cli(f"{TRAIN} \"env_wrapper:[{{'toy_envs.Noted': {{'note': 'hunter2'}}}}]\"")
    shown, arguments = [], {"packages": ["toy_envs"], "n_episodes": 2, "video_length": 0}
    with pytest.raises(zoo.ZooError, match="--allow-text note"):
        zoo.push_to_hub(zoo.find_model(), "me", allow_text=shown.append, **arguments)
    assert (shown, repos) == ([{"note": "hunter2"}], {})


def test_a_file_from_python_is_pushed_and_pulled(cli, repos):
    zoo.ForestPPO("MlpPolicy", "CartPole-v1", n_steps=64, seed=0).learn(64).save("mine")
    cli(f"{PUSH} --model mine.zip --env CartPole-v1")
    cli("load_from_hub --algo forest_ppo --env CartPole-v1 -orga me")
    cli("train --algo forest_ppo -c logs/forest_ppo/CartPole-v1_1/CartPole-v1/config.yml --seed 0")
    first, second = (zoo.load_model(zoo.find_model(exp_id=number)) for number in (1, 2))
    assert len(first.policy.forest) == len(second.policy.forest) == 12


def test_a_tree_comes_back_the_same(cli, repos):
    cli("distill --env CartPole-v1 --max-leaves 2 -n 1 --n-episodes 2")
    cli(PUSH)
    cli("load_from_hub --algo tree --env CartPole-v1 -orga me -f pulled")
    mine, pulled = (zoo.load_model(zoo.find_model(folder=each)) for each in ("logs", "pulled"))
    assert mine.policy.tree == pulled.policy.tree


def test_a_broken_repo_leaves_no_run(cli, repos):
    cli(TRAIN)
    cli(PUSH)
    files, metrics = latest(repos["me/pg_boost-CartPole-v1"]), io.BytesIO()
    with zipfile.ZipFile(metrics, "w") as archive:
        archive.writestr("../../escaped.monitor.csv", "x")
    files["train_eval_metrics.zip"] = metrics.getvalue()
    cli(PULL)
    assert not list(Path().rglob("escaped*"))
    files["pg_boost-CartPole-v1.zip"] = files["pg_boost-CartPole-v1.zip"][:-500]
    assert "corrupt" in cli(f"{PULL} --exp-id 1 --force", status=2)
    assert [path.name for path in Path("pulled/pg_boost").glob("[!.]*")] == ["CartPole-v1_1"]
    assert "Mean reward" in cli("enjoy -f pulled -n 1")


@pytest.fixture(scope="module")
def rl_zoo_logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rl_zoo")
    settings = [
        "n_steps:64",
        "n_envs:2",
        "frame_stack:2",
        "normalize:True",
        "policy_kwargs:'dict(net_arch=[16],activation_fn=nn.ELU)'",
    ]
    command = [
        "-m",
        "rl_zoo3.train",
        "--algo",
        "ppo",
        "--env",
        "Pendulum-v1",
        "-n",
        "512",
        "-params",
        *settings,
    ]
    subprocess.run(
        [sys.executable, *command], cwd=folder, env=ENVIRON, check=True, capture_output=True
    )
    return folder / "logs"


@pytest.fixture
def rl_zoo_repo(rl_zoo_logs, repos):
    """Laid out as RL Zoo's `push_to_hub` does."""
    run = rl_zoo_logs / "ppo/Pendulum-v1_1"
    files = {
        "ppo-Pendulum-v1.zip": (run / "Pendulum-v1.zip").read_bytes(),
        "vec_normalize.pkl": (run / "Pendulum-v1/vecnormalize.pkl").read_bytes(),
        "env_kwargs.yml": yaml.dump({}).encode(),
        **{name: (run / "Pendulum-v1" / name).read_bytes() for name in ("config.yml", "args.yml")},
    }
    repos["sb3/ppo-Pendulum-v1"] = {"private": False, "commits": {"1" * 40: files}}
    return files


def test_an_agent_of_the_real_rl_zoo_acts_the_same(cli, rl_zoo_logs, rl_zoo_repo, monkeypatch, rng):
    stock = stable_baselines3.PPO.load(io.BytesIO(rl_zoo_repo["ppo-Pendulum-v1.zip"]))
    stock_normalizer = pickle.loads(rl_zoo_repo["vec_normalize.pkl"])
    monkeypatch.setattr("cloudpickle.loads", lambda *_: pytest.fail("unpickled"))
    cli("load_from_hub --algo ppo --env Pendulum-v1")
    assert not list(Path("logs").rglob("*.pkl"))
    raw, stacked = rng.normal(size=(9, 3)), rng.normal(size=(9, 6))
    for folder in ("logs", rl_zoo_logs):
        with zoo.load_agent(zoo.find_model("ppo", folder=folder)) as agent:
            normalizer = agent.model.get_vec_normalize_env()
            np.testing.assert_array_equal(
                normalizer.normalize_obs(raw), stock_normalizer.normalize_obs(raw)
            )
            np.testing.assert_array_equal(
                *(each.predict(stacked, deterministic=True)[0] for each in (agent.model, stock))
            )
    assert "last 100 in training" in cli(f"plot -f {rl_zoo_logs} -o report -x steps")


class Trap:
    def __reduce__(self):
        return os.mkdir, ("sprung",)


def with_data(content, old, new):
    changed = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(content)) as source, zipfile.ZipFile(changed, "w") as target:
        for name in source.namelist():
            target.writestr(
                name, source.read(name).replace(old, new) if name == "data" else source.read(name)
            )
    return changed.getvalue()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("vec_normalize.pkl", lambda _: pickle.dumps(Trap()), "no part of a normaliser"),
        ("config.yml", lambda _: b"!!python/object/apply:os.mkdir [sprung]", "config.yml"),
        ("config.yml", lambda _: b"env_wrapper: toy_envs.Doubled", "--gym-packages toy_envs"),
        (
            "ppo-Pendulum-v1.zip",
            lambda old: with_data(old, b"torch.nn.modules.activation.ELU", b"mine.Act"),
            "mine.Act",
        ),
    ],
)
def test_nothing_in_a_repo_runs(cli, rl_zoo_repo, name, change, message):
    rl_zoo_repo[name] = change(rl_zoo_repo[name])
    assert message in cli("load_from_hub --algo ppo --env Pendulum-v1", status=2)
    assert not list(Path().iterdir())
