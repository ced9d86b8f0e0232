"""The tree engine beside gbrl and LightGBM, on equal threads.

Fitting: depth-6 trees with 4 outputs and 32 bins on 16,384 x 256 floats, per tree, with binning
shared by 16 trees where the library can. LightGBM has no vector leaves, so there one tree is four.
Predicting: 5,000 trees. LightGBM's are scalar, which leaves it a quarter of the leaf values to add.
"""

import time

import lightgbm
import numpy as np
from gbrl.models.gbt import GBTModel

from zoo.kernels import get_num_threads
from zoo.trees.binning import bin_data
from zoo.trees.columns import single_columns
from zoo.trees.forest import Forest
from zoo.trees.growing import TreeOptions, grow_tree

N_FEATURES, N_OUTPUTS, DEPTH = 256, 4, 6
rng = np.random.default_rng(0)


def fit_zoo(x, targets, n_trees, n_bins):
    forest = Forest(N_FEATURES, N_OUTPUTS, DEPTH)
    data = bin_data(x, single_columns(np.arange(N_FEATURES)), n_bins, rng)
    for _ in range(n_trees):
        forest.add(grow_tree(data, targets(), None, TreeOptions(DEPTH), rng)[0])
    return forest.predict


def fit_gbrl(x, targets, n_trees, n_bins):
    shape = {
        "max_depth": DEPTH,
        "n_bins": n_bins,
        "min_data_in_leaf": 0,
        "grow_policy": "oblivious",
    }
    optimizer = {"algo": "SGD", "lr": 1.0, "start_idx": 0, "stop_idx": N_OUTPUTS}
    model = GBTModel(shape, N_FEATURES, N_OUTPUTS, optimizer, {"split_score_func": "L2"})
    for _ in range(n_trees):
        model.step(x, targets())
    return lambda rows: model(rows, requires_grad=False, tensor=False)


def fit_lightgbm(x, targets, n_trees, n_bins):
    hessians = np.ones((len(x), N_OUTPUTS), np.float32)
    settings = {
        "objective": lambda *_: (targets(), hessians),
        "num_class": N_OUTPUTS,
        "max_depth": DEPTH,
        "num_leaves": 2**DEPTH,
        "max_bin": n_bins,
        "min_data_in_leaf": 1,
        "num_threads": get_num_threads(),
        "verbose": -1,
    }
    booster = lightgbm.train(settings, lightgbm.Dataset(x, np.zeros(len(x))), n_trees)
    return lambda rows: booster.predict(rows, raw_score=True, num_threads=get_num_threads())


def best_seconds(function, *args, budget=1.0):
    durations = []
    while sum(durations) < budget:
        start = time.perf_counter()
        function(*args)
        durations.append(time.perf_counter() - start)
    return min(durations)


def report(task, zoo, gbrl, lightgbm):
    times = " | ".join(f"{1000 * seconds:.4g}" for seconds in (zoo, gbrl, lightgbm))
    print(f"| {task} | {times} | {min(gbrl, lightgbm) / zoo:.1f}x |", flush=True)


def main():
    x = rng.normal(size=(16_384, N_FEATURES)).astype(np.float32)
    noisy = (x[:, :4] * x[:, 4:8] + x[:, 8:12] + rng.normal(size=(len(x), 4))).astype(np.float32)
    few_rows = x[:96].copy()

    def fresh_noise():
        return rng.normal(size=(len(few_rows), N_OUTPUTS)).astype(np.float32)

    # The forests to predict with need only the right size and shape, so they are grown on few rows.
    sizes = {fit_zoo: 5000, fit_gbrl: 5000, fit_lightgbm: 5000 // N_OUTPUTS}
    predictors = [fit(few_rows, fresh_noise, n_trees, 2) for fit, n_trees in sizes.items()]

    print(f"| {get_num_threads()} threads | zoo (ms) | gbrl (ms) | LightGBM (ms) | Lead |")
    print("|---|---|---|---|---|")
    sizes = {fit_zoo: 16, fit_gbrl: 1, fit_lightgbm: 16}
    report(
        "Fit one tree",
        *(best_seconds(fit, x, lambda: noisy, n, 32) / n for fit, n in sizes.items()),
    )
    for n_rows in (1, 32, len(x)):
        report(
            f"Predict {n_rows:,}", *(best_seconds(predict, x[:n_rows]) for predict in predictors)
        )


if __name__ == "__main__":
    main()
