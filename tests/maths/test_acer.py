import itertools

import numpy as np
import pytest
import torch
from scipy.optimize import minimize

from zoo.maths import acer
from zoo.maths.returns import retrace


def column(*values):
    return np.array(values)[:, None]


@pytest.mark.parametrize(
    ("terminated", "ended", "second_value", "expected"),
    [
        (False, False, 2.5, [3.5155, 4.59, 5.6]),
        (True, True, 2.5, [1.45, 0, 5.6]),
        (False, True, 10, [5.5, 9, 5.6]),
    ],
)
def test_retrace_worked_values(terminated, ended, second_value, expected):
    targets = retrace(
        column(1.0, 0, 2),
        column(1.0, 2, 3),
        column(1.5, second_value, 4),
        column(False, terminated, False),
        column(False, ended, False),
        0.9,
        np.minimum(1, column(3, 0.5, 2)),
    )
    np.testing.assert_allclose(targets[:, 0], expected, atol=1e-12)


def test_the_true_q_is_the_fixed_point_of_retrace_under_another_policy(rng):
    moves, rewards = rng.dirichlet(np.ones(3), (3, 2)), rng.normal(size=(3, 2))
    pi, mu = rng.dirichlet(np.ones(2), (2, 3))
    chain = np.einsum("sat,tb->satb", moves, pi).reshape(6, 6)
    q = np.linalg.solve(np.eye(6) - 0.9 * chain, rewards.ravel()).reshape(3, 2)
    expected, never = np.zeros((3, 2)), column(False, False)
    for s, a, s1, a1, s2 in itertools.product(*map(range, (3, 2, 3, 2, 3))):
        steps = ([s, s1], [a, a1])
        target = retrace(
            column(*rewards[steps]),
            column(*q[steps]),
            column(*(pi * q).sum(axis=1)[[s1, s2]]),
            never,
            never,
            0.9,
            column(*np.minimum(1, pi / mu)[steps]),
        )
        expected[s, a] += moves[s, a, s1] * mu[s1, a1] * moves[s1, a1, s2] * target[0, 0]
    np.testing.assert_allclose(expected, q)


@pytest.mark.parametrize(
    ("cap", "corrected", "expected"),
    [
        (0.5, True, [0.28, -0.12, -0.16]),
        (2, True, [0.28, -0.12, -0.16]),
        (np.inf, False, [0.28, -0.12, -0.16]),
        (2, False, [0.22, -0.08, -0.14]),
    ],
)
def test_bias_correction_makes_up_for_any_cap(cap, corrected, expected):
    pi, mu = np.tile([0.7, 0.2, 0.1], (3, 1)), np.tile([0.1, 0.3, 0.6], (3, 1))
    advantages = np.array([1, 0, -1]) - 0.6
    others = np.tile(advantages, (3, 1)) if corrected else None
    at_pi = acer.categorical_gradient(pi, mu, np.arange(3), advantages, others, cap, 0)
    at_logits = pi * (at_pi - (pi * at_pi).sum(axis=1, keepdims=True))
    np.testing.assert_allclose(mu[0] @ at_logits, expected)


def test_categorical_gradients_equal_autograd(rng):
    pi, average = rng.dirichlet(np.ones(4), (2, 5))
    leaf = torch.tensor(pi, requires_grad=True)
    (entropy,) = torch.autograd.grad(-(leaf * leaf.log()).sum(), leaf)
    (kl,) = torch.autograd.grad(-(torch.tensor(average) * leaf.log()).sum(), leaf)
    ours = acer.categorical_gradient(pi, pi, np.zeros(5, int), np.zeros(5), None, 10, 1)
    np.testing.assert_allclose(ours, entropy)
    np.testing.assert_allclose(acer.categorical_kl_gradient(average, pi), kl)


def test_gaussian_gradients_equal_autograd(rng):
    pi, mu, average = np.concatenate(
        [rng.normal(size=(3, 9, 2)), rng.uniform(0.5, 2, (3, 9, 2))], 2
    )
    (actions, fresh), (advantage, fresh_advantage) = (
        rng.normal(size=(2, 9, 2)),
        rng.normal(size=(2, 9)),
    )
    leaf = torch.tensor(pi, requires_grad=True)
    now, before, mean = (
        torch.distributions.Independent(torch.distributions.Normal(each[:, :2], each[:, 2:]), 1)
        for each in (leaf, torch.tensor(mu), torch.tensor(average))
    )
    a, b = torch.tensor(actions), torch.tensor(fresh)
    rho_a, rho_b = ((now.log_prob(x) - before.log_prob(x)).exp().detach() for x in (a, b))
    objective = (
        rho_a.clamp(max=1.5) * torch.tensor(advantage) * now.log_prob(a)
        + (1 - 1.5 / rho_b).clamp(min=0) * torch.tensor(fresh_advantage) * now.log_prob(b)
        + 0.1 * now.entropy()
    )
    ours = acer.gaussian_gradient(pi, mu, actions, advantage, (fresh, fresh_advantage), 1.5, 0.1)
    np.testing.assert_allclose(ours, torch.autograd.grad(objective.sum(), leaf)[0])
    kl = torch.distributions.kl_divergence(mean, now).sum()
    np.testing.assert_allclose(
        acer.gaussian_kl_gradient(average, pi), torch.autograd.grad(kl, leaf)[0]
    )


def test_projection_worked_values():
    k = acer.categorical_kl_gradient(np.full((2, 2), 0.5), np.tile([0.8, 0.2], (2, 1)))
    z = acer.within_trust_region(np.array([[0, -5], [1.25, 0]]), k, 1)
    np.testing.assert_allclose(z, [[1.082353, -0.670588], [1.25, 0]], atol=1e-6)


def test_projection_solves_its_quadratic_programme(rng):
    gradients, directions = 3 * rng.normal(size=(2, 8, 4))
    projected = acer.within_trust_region(gradients, directions, 0.5)
    for g, k, z in zip(gradients, directions, projected, strict=True):
        limit = {"type": "ineq", "fun": lambda x, k=k: 0.5 - k @ x}
        best = minimize(lambda x, g=g: ((x - g) ** 2).sum(), 0 * g, constraints=limit, tol=1e-12)
        np.testing.assert_allclose(z, best.x, atol=1e-4)
