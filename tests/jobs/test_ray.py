"""A real cluster on loopback: a head with no CPUs, and worker nodes with folders of their own."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from quick import ENVIRON, launch, wait_for

LOOPBACK_ONLY = ENVIRON | {
    "RAY_AUTH_TOKEN": secrets.token_hex(16),
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_health_check_period_ms": "500",
    "RAY_health_check_initial_delay_ms": "0",
}
HOST = "127.0.0.2"  # Ray would swap 127.0.0.1 for the network's address
SMALL = "--gym-packages toy_envs -n 400 -params n_envs:4 n_steps:20"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def kill_tree(process):
    with suppress(psutil.NoSuchProcess):
        root = psutil.Process(process.pid)
        for each in [*root.children(recursive=True), root]:
            with suppress(psutil.NoSuchProcess):
                each.send_signal(signal.SIGKILL)
    process.wait()


@pytest.fixture
def start_node():
    with ExitStack() as stack:

        def start(flags):
            folder = stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
            command = (
                f"start --block --node-ip-address {HOST} --object-store-memory 100000000 {flags}"
            )
            if "--head" in flags:
                command += f" --temp-dir {folder}"
            log = Path(folder, "log")
            process = subprocess.Popen(
                [Path(sys.executable).with_name("ray"), *command.split()],
                cwd=folder,
                env=LOOPBACK_ONLY,
                stdout=stack.enter_context(log.open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.callback(kill_tree, process)
            wait_for(lambda: "--block" in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return process

        yield start


def test_a_study_and_a_comparison_survive_a_dead_worker_and_a_dead_node(start_node, tmp_path):
    address = f"{HOST}:{free_port()}"
    start_node(
        f"--head --port {address.split(':')[1]} --num-cpus 0 --include-dashboard false --disable-usage-stats"
    )
    node = start_node(f"--address {address} --num-cpus 1")

    Path("s.yml").write_text(
        f"search: {{env_kwargs: [{{fault: die once, marker: {tmp_path}/died}}, {{reward: -1}}]}}"
    )
    tune = (
        "train --algo pg_boost --env Constant-v0 -optimize -c s.yml --study-name s --sampler grid"
    )
    flags = "--n-startup-trials 1 --n-final-seeds 0 --no-optim-plots"
    with launch(f"{tune} {flags} --ray {address} {SMALL}", env=LOOPBACK_ONLY) as driver:
        output = driver.communicate(timeout=200)[0]
    assert driver.returncode == 0, output
    assert "Trial 1: its worker died" in output
    states = pd.read_csv("logs/pg_boost/studies/s/trials.csv").state.tolist()
    assert states == ["COMPLETE", "COMPLETE", "PRUNED"]

    Path("c.yml").write_text(
        f"default: {{policy: MlpPolicy, env_kwargs: {{fault: stall once, marker: {tmp_path}/stalled}}}}"
    )
    compare = "compare --algos pg_boost --envs Constant-v0 --seeds 2 -c pg_boost:c.yml"
    with launch(f"{compare} --ray {address} {SMALL}", env=LOOPBACK_ONLY) as driver:
        try:
            wait_for((tmp_path / "stalled").exists)
            kill_tree(node)
            start_node(f"--address {address} --num-cpus 1")
            output = driver.communicate(timeout=200)[0]
        finally:
            with suppress(ProcessLookupError):
                os.killpg(driver.pid, signal.SIGKILL)
    assert driver.returncode == 0, output
    assert "its worker died" in output
    assert pd.read_csv("logs/report/results.csv")[["seeds", "mean"]].to_numpy().tolist() == [
        [2, 10]
    ]
    assert Path("logs/pg_boost/Constant-v0_2/Constant-v0.zip").is_file()


def test_an_address_with_no_cluster_is_refused(cli):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        command = f"compare --algos ppo --envs Cue-v0 --ray 127.0.0.1:{closed.getsockname()[1]}"
        assert "cannot reach a Ray cluster" in cli(command, status=2)
