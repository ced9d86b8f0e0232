from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from zoo import ZooError, find_model
from zoo.experiment.runs import new_run

LOGS = Path("logs")


def claim_run(*arguments):
    with new_run(*arguments) as run:
        pass
    return run


def finished(algo, env_id, with_uuid=False):
    run = claim_run(LOGS, algo, env_id, with_uuid)
    run.final_model.touch()
    return run


def test_runs_started_together_get_their_own_numbers():
    with ThreadPoolExecutor(10) as pool:
        runs = pool.map(lambda n: claim_run(LOGS, "ppo", "ALE/Pong-v5", n % 2 == 0), range(10))
    assert sorted(run.number for run in runs) == list(range(1, 11))


def test_the_newest_run_with_a_model_is_found():
    first, second = finished("ppo", "My_Env-v1"), finished("ppo", "My_Env-v1", with_uuid=True)
    claim_run(LOGS, "ppo", "My_Env-v1")
    finished("ppo", "My_Env-v10")
    assert find_model("ppo", "My_Env-v1") == second.final_model
    assert find_model("ppo", "My_Env-v1", exp_id=1) == first.final_model


def test_checkpoints_are_ordered_by_number():
    run = finished("ppo", "A-v0")
    for steps in (900, 1000):
        run.checkpoint(steps).touch()
    assert find_model(load_last_checkpoint=True) == run.checkpoint(1000)
    assert find_model(load_checkpoint=900, load_last_checkpoint=True) == run.checkpoint(900)
    with pytest.raises(ZooError, match=r"has no best_model\.zip"):
        find_model(load_best=True, load_checkpoint=900)


def test_files_directly_in_the_algorithms_folder():
    (LOGS / "ppo").mkdir(parents=True)
    (LOGS / "ppo/A-v0.zip").touch()
    assert find_model("ppo", "A-v0", exp_id=-1) == LOGS / "ppo/A-v0.zip"
