"""Giving a test one more term, by logistic regression on the rows near its threshold."""

import numpy as np
from scipy.special import expit

from zoo.trees.rules import Formula

_SHARPNESS = 3.0
_N_STEPS = 5
_RIDGE = 1e-3


def with_another_term(
    test: Formula, x: np.ndarray, gains: np.ndarray, features: np.ndarray
) -> Formula:
    """The new term is the one of `features` that a score test likes best. Its threshold is not set.

    :param gains: Of sending each row to one side and not the other.
    """
    gains, values = gains[: len(x)], test(x)
    weights, spreads = np.abs(gains) / np.abs(gains).mean(), x.std(axis=0)
    others = np.setdiff1d(features[spreads[features] > 0], test.features)
    if not (len(others) and spreads[[*test.features]].all() and values.std()):
        return test
    z = (x - x.mean(axis=0)) / np.where(spreads > 0, spreads, 1)
    is_high = gains * (gains @ np.sign(values)) > 0
    logits, ridge = _SHARPNESS * values / values.std(), _RIDGE * len(x)

    def fitted(columns: list[int], logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        inputs = np.column_stack([z[:, columns], np.ones(len(x))])
        for _ in range(_N_STEPS):
            chances = expit(logits)
            curvatures = weights * np.maximum(chances * (1 - chances), 0.01)
            hessian = (inputs.T * curvatures) @ inputs + ridge * np.eye(inputs.shape[1])
            goal = inputs.T @ (curvatures * logits + weights * (is_high - chances))
            logits = inputs @ (slopes := np.linalg.solve(hessian, goal))
        return slopes[:-1], logits

    chances = expit(logits := fitted([*test.features], logits)[1])
    root = np.sqrt(weights * chances * (1 - chances))[:, None]
    basis = np.linalg.qr(root * np.column_stack([z[:, [*test.features]], np.ones(len(x))]))[0]
    new = root * z[:, others]
    spare = (new**2).sum(axis=0) - ((basis.T @ new) ** 2).sum(axis=0)
    merits = ((weights * (is_high - chances)) @ z[:, others]) ** 2 / (spare + ridge)
    columns = np.array([*test.features, others[merits.argmax()]])
    slopes = fitted(columns.tolist(), logits)[0]
    order = np.argsort(-np.abs(slopes), kind="stable")
    if not slopes.all():
        return test
    slopes = (slopes / spreads[columns])[order]
    return Formula(tuple(columns[order].tolist()), tuple((slopes / slopes[0]).tolist()))
