import numpy as np
import pytest
from scipy.special import log_softmax, softmax

from zoo.maths.search import (
    fit_softmax,
    hireps_weights,
    power_weights,
    weighted_covariance,
    with_eigenvalue_floor,
)


@pytest.mark.parametrize(("scale", "shift"), [(1, 0), (1e-9, 0), (50, -4000)])
def test_power_worked_values_at_any_scale(scale, shift):
    thetas = np.arange(4.0)[:, None]
    weights = power_weights(scale * np.array([0, 5, 9, 10]) + shift, 10, 1e-4)
    np.testing.assert_allclose(weights, [0, 0.006738, 0.367879, 1], atol=1e-6)
    mean = np.average(thetas, axis=0, weights=weights)
    assert mean == pytest.approx(2.722573, abs=1e-6)
    assert weighted_covariance(thetas - mean, weights) == pytest.approx(0.210264, abs=1e-6)


def test_a_start_with_equal_returns_gets_no_weight():
    assert power_weights(np.array([[5.0, 5], [1, 2]]), 10, 0).any(axis=1).tolist() == [False, True]


def test_the_floor_restores_the_rank():
    floored = with_eigenvalue_floor(np.ones((2, 2)), 0.01)
    np.testing.assert_allclose(np.linalg.eigvalsh(floored), [0.01, 2])


def test_one_option_is_reps(rng):
    returns = rng.normal(0, 3, (1, 100_000))
    solution = hireps_weights(returns, np.zeros((1, 100_000, 1)), 0.5, 0)
    assert solution.eta == pytest.approx(3 / np.sqrt(2 * 0.5), rel=0.02)
    np.testing.assert_allclose(solution.weights[:, :, 0], softmax(returns / solution.eta))


def test_the_duals_optimum_meets_its_constraints(rng):
    returns = rng.normal(size=(5, 40)) + 100 * np.arange(5)[:, None]
    log_q = log_softmax(rng.normal(size=(5, 40, 3)), axis=2)
    entropy_bound = -0.8 * (np.exp(log_q) * log_q).sum(axis=2).mean()
    p = hireps_weights(returns, log_q, 0.6, entropy_bound).weights
    assert (p * (np.log(200 * p) - log_q)).sum() == pytest.approx(0.6, abs=1e-4)
    assert -(p * log_q).sum() == pytest.approx(entropy_bound, abs=1e-4)
    np.testing.assert_allclose(p.sum(axis=(1, 2)), 0.2)  # easy starts get no more than hard ones


def test_the_gate_recovers_a_softmax(rng):
    contexts, truth = rng.normal(size=(50, 3)), rng.normal(size=(3, 2))
    chances = softmax(contexts @ truth, axis=1)
    fitted = fit_softmax(contexts, chances / 50, np.zeros((3, 2)), 1e-9)
    np.testing.assert_allclose(softmax(contexts @ fitted, axis=1), chances, atol=1e-4)
