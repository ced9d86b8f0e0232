"""ForestPPO's update against the paper's formulas, sample by sample and with autograd."""

import copy

import gymnasium
import numpy as np
import pytest
import torch
from quick import build
from torch.distributions import Categorical, Normal

from zoo.algos.forests import critic, forest_ppo
from zoo.trees.growing import grow_tree


def distribution(outputs, head):
    if head.n_means:
        return Normal(outputs[:, 0], float(np.exp(head.log_std[0])))
    return Categorical(logits=outputs)


def estimates_by_loop(batch, value_of, weights, gamma, trace):
    successors = batch.with_successors(batch.every_state())[1]
    found = np.zeros(weights.shape)
    for step, env in reversed(list(np.ndindex(weights.shape))):
        later = 0 if batch["terminated"][step, env] else value_of(successors[step, env])
        found[step, env] = batch["rewards"][step, env] + gamma * later
        found[step, env] -= value_of(batch["features"][step, env])
        if step + 1 < len(batch) and not batch.ended[step, env]:
            found[step, env] += gamma * trace * weights[step + 1, env] * found[step + 1, env]
    return found.ravel()


@pytest.mark.parametrize("env_id", ["CartPole-v1", "Pendulum-v1"])
def test_each_tree_is_fitted_to_the_gradient_of_the_clipped_objective(env_id, monkeypatch):
    options = {"n_steps": 50, "linear_step": 0, "step_size": 0.8, "l2": 1, "clip_range": 0.1}
    options |= {"valiters": 4, "novelty": 0}
    env = gymnasium.make(env_id, max_episode_steps=17)
    model = build("forest_ppo", env, ent_coef=0.05, gamma=0.9, gae_lambda=0.8, **options).learn(150)
    before, fitted = copy.deepcopy(model), {forest_ppo: [], critic: []}
    for module, targets in fitted.items():

        def noting(data, gradients, *more, targets=targets):
            targets.append(gradients.copy())
            return grow_tree(data, gradients, *more)

        monkeypatch.setattr(module, "grow_tree", noting)
    model._update(model._collect())

    batch, head, forest = model.recent, before.policy.head, before.policy.forest
    x, actions = batch.rows("features"), torch.tensor(batch.rows("actions")[:, 0])
    start = distribution(torch.tensor(forest.predict(x)), head).log_prob(actions)
    weights = np.minimum(1, np.exp(start.numpy() - batch.rows("log_probs")))
    assert weights.min() < 0.9
    estimates = estimates_by_loop(batch, before.predict_values, weights.reshape(-1, 1), 0.9, 0.8)
    np.testing.assert_allclose(fitted[critic][0][:, 0], weights * estimates, atol=1e-3)

    advantages = weights * (estimates - (weights * estimates).sum() / weights.sum())
    spread = 1.25 * np.abs(advantages).mean() if head.n_means else advantages.std()
    advantages = torch.tensor(advantages / max(spread, 0.97 * before.scalars["advantage_scale"]))
    for gradients in fitted[forest_ppo]:
        outputs = torch.tensor(forest.predict(x), requires_grad=True)
        pi = distribution(outputs, head)
        ratios = (pi.log_prob(actions) - start).exp()
        objective = torch.min(ratios * advantages, ratios.clamp(0.9, 1.1) * advantages)
        (expected,) = torch.autograd.grad((objective + 0.05 * pi.entropy()).sum(), outputs)
        if head.n_means:  # per standard deviation, and pulled back into the box
            expected = expected * pi.scale[:, None] - 0.03 * (outputs - outputs.clamp(-1, 1))
        is_compared = (ratios < np.e) & (((ratios - 1).abs() - 0.1).abs() > 1e-4)
        np.testing.assert_allclose(
            gradients[is_compared], expected.detach()[is_compared], atol=2e-3
        )
        forest.add(model.policy.forest[len(forest)])
    assert len(fitted[forest_ppo]) == 4
    assert ((ratios - 1).abs() > 0.1).any()
