"""What format 1 wrote. Never make these files again: they stand for users' own."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.callbacks import ConvertCallback
from stable_baselines3.common.monitor import load_results

import zoo
from zoo.learning.batch import rows

RELEASED = Path(__file__).with_name("released")
EXPECTED = dict(np.load(RELEASED / "expected.npz"))


@pytest.mark.parametrize(("name", "base", "spread"), [("table", 0, 1), ("clock", 1.7e9, 300)])
def test_features_are_made_as_they_were_even_after_another_save(name, base, spread):
    zoo.load_model(RELEASED / name).save("again")
    model = zoo.load_model("again")
    space = model.observation_space
    x = (base + spread * np.random.default_rng(0).normal(size=(20, *space.shape))).astype(
        space.dtype
    )
    np.testing.assert_allclose(model.predict(x, deterministic=True)[0], EXPECTED[name], atol=1e-6)


@pytest.mark.parametrize("algo", ["forest_ppo", "acer", "critic_aware_ac"])
def test_a_run_resumes_with_all_of_its_stored_steps(algo, rng, capsys):
    folder = shutil.copytree(RELEASED / "runs", "logs") / Path(algo, "CartPole-v1_1")
    before, stored = load_results(folder).r.tolist(), []

    def on_step(local, _):
        model = local["self"]
        for _ in range(800 * (algo != "forest_ppo" and not stored)):
            batch = model.replay_buffer.sample(8, rng)
            seen, after = map(rows, batch.with_successors(batch.every_state()))
            stored.append(
                np.hstack([seen, after * ~batch.rows("terminated")[:, None], batch.rows("actions")])
            )
        return True

    result = zoo.resume(folder, None, zoo.TrainingOptions(verbose=0), [ConvertCallback(on_step)])
    assert not capsys.readouterr().out
    assert result.model.num_timesteps == 400
    assert load_results(folder).r.tolist()[: len(before)] == before
    if algo == "forest_ppo":
        assert len(result.model.policy.forest) == 20
    else:
        np.testing.assert_array_equal(np.unique(np.concatenate(stored), axis=0), EXPECTED[algo])


def test_a_study_goes_on(cli):
    shutil.copy(RELEASED / "study.log", "study.log")
    flags = "--study-name s --storage study.log --n-final-seeds 0 --no-optim-plots"
    output = cli(
        f"train --algo pg_boost -optimize -n 400 --max-total-trials 3 {flags} -params n_envs:4 n_steps:20"
    )
    assert "Trial 2:" in output
    assert "Trial 1:" not in output
