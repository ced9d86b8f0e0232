"""Real kills, real failed writes and real permissions."""

import ctypes
import multiprocessing
import os
import resource
import shutil
import signal
import time
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import numpy as np
import psutil
import pytest
import torch
from quick import ENVIRON, QUICK, ROOT, assert_same_parameters, launch, wait_for
from stable_baselines3.common.monitor import load_results

import zoo
from zoo import kernels
from zoo.config.files import read_hyperparams
from zoo.envs.remote import WorkerError
from zoo.experiment import checkpoints

FORK = multiprocessing.get_context("fork")
QUIET = zoo.TrainingOptions(verbose=0, eval_freq=0, n_processes=1)
RUN = Path("logs/forest_ppo/CartPole-v1_1")
TRAIN = "train --algo forest_ppo --seed 1 -n 256 -params n_envs:4 n_steps:16 iters:2 valiters:2"


def config(steps, env_id="CartPole-v1", algo="forest_ppo", **more):
    small = {"n_steps": 16, "iters": 2, "valiters": 2} if algo == "forest_ppo" else QUICK[algo]
    return zoo.load_config(
        algo, env_id, hyperparams=small | {"n_envs": 4} | more, n_timesteps=steps, seed=1
    )


def without_roots_powers():
    """Root may write anywhere, unless it gives up CAP_DAC_OVERRIDE."""
    ctypes.CDLL(None).prctl(24, 1)


def finish(command, **kwargs):
    with launch(command, **kwargs) as process:
        output = process.communicate(timeout=250)[0]
    return process.returncode, output


def test_fifty_kills_always_leave_a_model_and_the_run_still_ends_the_same(monkeypatch, rng):
    whole = zoo.train(config(30_000), zoo.TrainingOptions("whole", verbose=0, eval_freq=0))
    monkeypatch.setattr(checkpoints, "_PERIOD", 0)  # so that about half the time goes on saving
    monkeypatch.setattr(checkpoints, "_SHARE_OF_TIME", 1e9)
    monkeypatch.setattr(checkpoints.Checkpointer, "_on_rollout_end", lambda _: is_training.set())
    steps_seen = set()
    for _ in range(50):
        is_training = FORK.Event()
        arguments = (RUN, None, QUIET) if RUN.exists() else (config(30_000), QUIET)
        process = FORK.Process(target=zoo.resume if RUN.exists() else zoo.train, args=arguments)
        process.start()
        assert is_training.wait(60)
        time.sleep(rng.uniform(0, 0.04))
        process.kill()
        process.join()
        steps_seen.add(zoo.load_model(zoo.find_model()).num_timesteps)
    assert len(steps_seen) > 1
    monkeypatch.setattr(checkpoints, "_PERIOD", 60)
    is_training = FORK.Event()
    assert_same_parameters(zoo.resume(RUN, options=QUIET).model, whole.model)
    assert load_results(RUN).r.tolist() == load_results(whole.run.folder).r.tolist()
    assert not list(RUN.glob("*.tmp"))


def test_ten_runs_at_once_get_ten_folders():
    zoo.train(config(64), zoo.TrainingOptions("warm", verbose=0))
    processes = [FORK.Process(target=zoo.train, args=(config(64), QUIET)) for _ in range(10)]
    for action in ("start", "join"):
        for process in processes:
            getattr(process, action)()
    assert len(list(RUN.parent.glob("CartPole-v1_*/CartPole-v1.zip"))) == 10


def test_a_full_disk_or_a_read_only_folder_keeps_the_files(cli):
    cli(TRAIN)
    before = {path: path.read_bytes() for path in RUN.glob("*.zip")}
    status, output = finish(
        f"train --resume {RUN} -n 512",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (9000, 9000)),
    )
    assert (status, "Traceback" in output) == (2, False)
    assert f"cannot write {RUN}/checkpoint.zip: File too large" in output
    RUN.chmod(0o555)
    status, output = finish(f"train --resume {RUN} -n 512", preexec_fn=without_roots_powers)
    RUN.chmod(0o755)
    assert (status, "Permission denied" in output, "Traceback" in output) == (2, True, False)
    assert {path: path.read_bytes() for path in RUN.glob("*.zip")} == before
    assert not list(RUN.glob("*.tmp"))
    assert "512/512 steps" in cli(f"train --resume {RUN} -n 512")


@pytest.mark.parametrize(("fault", "message"), [("raise", "the toy broke"), ("die", "died")])
def test_a_broken_worker_ends_the_run_with_the_model_saved(fault, message):
    def only_in_workers(env, main=os.getpid()):  # noqa: B008
        env.unwrapped.fault = None if os.getpid() == main else fault
        return env

    children, shared = psutil.Process().children(), set(Path("/dev/shm").glob("psm_*"))
    with pytest.raises(WorkerError, match=message):
        zoo.train(
            config(9000, "Endless-v0", env_wrapper=only_in_workers),
            zoo.TrainingOptions(n_processes=2),
        )
    assert zoo.load_model(zoo.find_model("forest_ppo", "Endless-v0")).num_timesteps == 4 * 49
    assert psutil.Process().children() == children
    assert set(Path("/dev/shm").glob("psm_*")) == shared


def test_workers_end_when_their_parent_is_killed():
    with launch(f"{TRAIN} -n 1e9 --vec-env subproc") as process:
        next(line for line in process.stdout if line.startswith("Log path"))
        workers = psutil.Process(process.pid).children()
        process.send_signal(signal.SIGKILL)
    assert workers
    wait_for(lambda: all(not each.is_running() or each.status() == "zombie" for each in workers))


def test_a_read_only_install_runs(tmp_path):
    for name in ("zoo", "hyperparams"):
        shutil.copytree(
            ROOT / name, tmp_path / "site" / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for folder in (tmp_path / "site").glob("**/"):
        folder.chmod(0o555)
    environ = {
        "PATH": ENVIRON["PATH"],
        "PYTHONPATH": str(tmp_path / "site"),
        "HOME": str(tmp_path / "site"),
    }
    status, output = finish(
        "train --algo reinforce -n 100", env=environ, preexec_fn=without_roots_powers
    )
    assert status == 0, output
    assert not list(tmp_path.rglob("*.nbi"))


@pytest.mark.parametrize("algo", ["forest_ppo", "acer", "power"])
def test_workers_and_threads_do_not_change_a_run(algo, monkeypatch):
    monkeypatch.setattr(kernels, "_MIN_WORK_PER_THREAD", 100)
    models = []
    for count in (1, 3):
        monkeypatch.setattr(kernels, "_n_threads", count)
        torch.set_num_threads(count)
        options = zoo.TrainingOptions(verbose=0, n_processes=count)
        models.append(zoo.train(config(600, "LunarLander-v3", algo), options).model)
    torch.set_num_threads(1)
    assert_same_parameters(*models)


@pytest.mark.parametrize(
    "settings",
    [
        "--algo forest_ppo -params n_steps:1e9",
        "--algo ppo -params n_steps:1e10",
        "--algo acer -n 1e12 -params buffer_size:1e12",
        "--algo forest_ppo --env PongNoFrameskip-v4 -params n_envs:2 depth:12 max_trees:1e9 n_timesteps:1e12",
    ],
)
def test_what_cannot_fit_in_memory_is_refused(cli, settings):
    error = cli(f"train {settings}", status=2)
    assert "GB of memory" in error or "allocate" in error
    assert not Path("logs").exists()


def test_a_dry_run_names_each_source_and_writes_nothing(cli):
    output = cli(
        "train --algo forest_ppo --env HalfCheetah-v5 --dry-run -n 5e4 -params depth:3 -tb tb"
    )
    sources = {line.split()[0]: line.split(maxsplit=2)[-1] for line in output.splitlines()}
    assert (sources["depth"], sources["n_timesteps"], sources["l2"]) == ("-params", "-n", "default")
    assert sources["policy"].endswith("forest_ppo.yml, entry default")
    assert not list(Path().iterdir())


def test_paths_with_spaces_and_accents_and_flags_that_a_resume_refuses(cli):
    cli(f"{TRAIN} -f 'mes données'")
    folder = "'mes données/forest_ppo/CartPole-v1_1'"
    assert "--hyperparams cannot go with --resume" in cli(
        f"train --resume {folder} -params depth:2", 2
    )
    assert "--algo cannot go" in cli(f"train --resume {folder} --algo vpg", 2)
    assert "no checkpoint.zip" in cli("train --resume nowhere", 2)
    cli(f"train --algo forest_ppo --env CartPole-v1 --resume {folder} -n 512")
    assert "Mean reward" in cli("enjoy -f 'mes données' -n 1")


def test_rl_zoos_own_ppo_file_loads_for_every_installed_env(tmp_path):
    file = Path(find_spec("rl_zoo3").origin).parent / "hyperparams/ppo.yml"
    installed = [name for name in read_hyperparams(file) if name in gymnasium.registry]
    assert len(installed) > 15
    # Importing RL Zoo's wrappers patches Gymnasium, so that happens in another process.
    process = FORK.Process(
        target=lambda: [
            zoo.load_config("ppo", name, conf_file=file)
            for name in [*installed, "PongNoFrameskip-v4"]
        ]
    )
    process.start()
    process.join()
    assert process.exitcode == 0
    assert np.isclose(zoo.load_config("ppo", "CartPole-v1", conf_file=file).options["gamma"], 0.98)
