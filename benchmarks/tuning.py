"""What a second job gains on a CPU-bound study, and what a trial costs beyond its run."""

import tempfile
from dataclasses import replace

import zoo
from benchmarks.timing import best_seconds
from zoo.experiment.threads import use_threads

BARE = zoo.TuningOptions(n_final_seeds=0, no_optim_plots=True, pruner="none", verbose=0)
ALIKE = {"search": {"l2": {"low": 19.0, "high": 21.0}}}  # so that every trial is the same work


def study_seconds(config, n_trials, n_jobs):
    use_threads(n_jobs)  # one thread per trial
    with tempfile.TemporaryDirectory() as folder:
        options = replace(BARE, n_trials=n_trials, n_jobs=n_jobs, log_folder=folder)
        return best_seconds(lambda: zoo.tune(config, options), 1)


def main():
    tiny = zoo.load_config(
        "forest_ppo", "CartPole-v1", n_timesteps=8, hyperparams={"n_steps": 1}, seed=0
    )
    study_seconds(tiny, 1, 1)  # imports
    print(
        f"Overhead per trial: {study_seconds(tiny, 30, 1) / 30:.2f} s (30 trials of one step each)"
    )
    config = zoo.load_config(
        "forest_ppo", "Pendulum-v1", n_timesteps=30_000, hyperparams=ALIKE, seed=0
    )
    one, two = (study_seconds(config, 8, n_jobs) for n_jobs in (1, 2))
    print(f"8 trials: {one:.1f} s with one job, {two:.1f} s with two, {one / two:.2f}x")


if __name__ == "__main__":
    main()
