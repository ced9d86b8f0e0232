"""Our hand-written derivatives against torch's autograd."""

import numpy as np
import torch
from torch.distributions import Categorical, Normal

from zoo.maths.distributions import (
    categorical_derivatives,
    clipped_surrogate,
    clipped_surrogate_weights,
    gaussian_derivatives,
)


def gradient(value, leaf):
    return torch.autograd.grad(value.sum(), leaf, retain_graph=True)[0]


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected.detach(), atol=1e-5, rtol=1e-5)


def test_categorical_groups(rng):
    logits = torch.tensor(3 * rng.normal(size=(40, 5)), dtype=torch.float32, requires_grad=True)
    choices = rng.integers([2, 3], size=(40, 2))
    groups = [Categorical(logits=part) for part in logits.split([2, 3], dim=1)]
    log_prob = sum(group.log_prob(torch.tensor(choices[:, k])) for k, group in enumerate(groups))
    entropy = sum(group.entropy() for group in groups)
    probabilities = torch.cat([group.probs for group in groups], dim=1)

    found = categorical_derivatives(logits.detach().numpy(), choices, np.array([0, 2, 5]))

    assert_close(found.log_prob, log_prob)
    assert_close(found.entropy, entropy)
    assert_close(found.score, gradient(log_prob, logits))
    assert_close(found.entropy_gradient, gradient(entropy, logits))
    assert_close(found.fisher, probabilities * (1 - probabilities))


def test_gaussian(rng):
    means, samples = rng.normal(size=(2, 40, 3)).astype(np.float32)
    log_std, leaf = np.array([-1, 0, 0.5], np.float32), torch.tensor(means, requires_grad=True)
    normal = Normal(leaf, torch.tensor(log_std).exp())
    log_prob = normal.log_prob(torch.tensor(samples)).sum(dim=1)

    found = gaussian_derivatives(means, log_std, samples)

    assert_close(found.log_prob, log_prob)
    assert_close(found.entropy, normal.entropy().sum(dim=1))
    assert_close(found.score, gradient(log_prob, leaf) * normal.scale)


def test_clipped_surrogate(rng):
    log_ratios = torch.tensor(0.4 * rng.normal(size=200), requires_grad=True)
    advantages, ratios = torch.tensor(rng.normal(size=200)), log_ratios.exp()
    objective = torch.min(ratios * advantages, ratios.clamp(0.8, 1.2) * advantages)
    found = clipped_surrogate_weights(ratios.detach().numpy(), advantages.numpy(), 0.2)
    assert_close(found, gradient(objective, log_ratios))
    assert_close(
        clipped_surrogate(ratios.detach().numpy(), advantages.numpy(), 0.2), objective.mean()
    )
