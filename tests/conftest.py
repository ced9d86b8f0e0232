import os
import random
import shlex
from types import SimpleNamespace

import awkward_envs  # noqa: F401
import numpy as np
import pytest
import torch
import toy_envs  # noqa: F401  # registers the toy ids
from hypothesis import settings

from zoo.cli import main

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tests already run side by side
for name in ("DISPLAY", "WAYLAND_DISPLAY"):
    os.environ.pop(name, None)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _repeatable_drawn_seeds(monkeypatch):
    """Runs with no seed still get different ones, but the same each time a test is run."""
    source = SimpleNamespace(randbelow=random.Random(0).randrange)
    monkeypatch.setattr("zoo.config.resolving.secrets", source)


@pytest.fixture(autouse=True)
def _quick_fits(monkeypatch):
    monkeypatch.setattr("zoo.distilling.search._FITTED_ROWS", 2000)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def cli(capsys):
    def call(command, status=0):
        returned = main(shlex.split(command))
        out, err = capsys.readouterr()
        assert returned == status, err
        return err if status else out

    return call
