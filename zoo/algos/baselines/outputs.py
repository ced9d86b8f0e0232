"""Asking SB3's policies for what ours give directly: values, probabilities and logits."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces

from zoo.errors import ZooError
from zoo.policies.heads import Head


@torch.no_grad()
def values(policy: Any, observation: Any) -> np.ndarray:
    _check_has_no_memory(policy)
    policy.set_training_mode(False)
    seen, is_batch = policy.obs_to_tensor(_as_arrays(observation))
    if hasattr(policy, "predict_values"):
        found = policy.predict_values(seen)[:, 0]
    elif hasattr(policy, "q_net"):
        found = policy.q_net(seen).amax(dim=1)
    elif hasattr(policy, "quantile_net"):
        found = policy.quantile_net(seen).mean(dim=1).amax(dim=1)
    elif hasattr(policy, "critic"):
        each = policy.critic(seen, policy._predict(seen, True))  # TQC's are quantiles
        found = (torch.cat(each, 1) if isinstance(each, tuple) else each.mean(dim=2)).amin(dim=1)
    else:
        raise ZooError(f"{type(policy).__name__} has no critic, so it predicts no values")
    return np.asarray((found if is_batch else found[0]).cpu().numpy(), float)


@torch.no_grad()
def probabilities(policy: Any, observation: Any, action_masks: Any) -> np.ndarray:
    """A policy that only takes its best action gives that all the weight."""
    _check_has_no_memory(policy)
    policy.set_training_mode(False)
    seen, is_batch = policy.obs_to_tensor(_as_arrays(observation))
    head = Head(policy.action_space)
    if not head.n_logits:
        raise ZooError("Box actions have a density, not probabilities")
    if hasattr(policy, "mlp_extractor"):
        scores = logits(policy, seen).cpu().numpy()
    else:
        best = policy._predict(seen, True).cpu().numpy().reshape(-1, 1)
        scores = np.where(best == np.arange(head.n_logits), 0, -1e9)
    masks = None if action_masks is None else head.masks.checked(action_masks, len(scores))
    chances = head.probabilities(scores, masks)
    return np.asarray(chances if is_batch else chances[0])


def logits(policy: Any, seen: Any) -> torch.Tensor:
    """Of an actor-critic policy with discrete actions, laid out as a mask is."""
    features = policy.extract_features(seen)
    features = features[0] if isinstance(features, tuple) else features
    scores: torch.Tensor = policy.action_net(policy.mlp_extractor.forward_actor(features))
    space = policy.action_space
    if isinstance(space, spaces.MultiBinary) and policy.action_net.out_features == space.shape[0]:
        return torch.stack([torch.zeros_like(scores), scores], 2).flatten(1)  # a logit per bit
    return scores


def recurrent_step(
    policy: Any, seen: Any, hidden: torch.Tensor, cell: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """RecurrentPPO's likeliest action and next state, (n, layers, width), in traceable steps."""
    x, states = policy.extract_features(seen), []
    x = x[0] if isinstance(x, tuple) else x
    for layer, weights in enumerate(policy.lstm_actor.all_weights):
        gates = x @ weights[0].T + hidden[:, layer] @ weights[1].T + sum(weights[2:])
        entry, forget, candidate, exit_ = gates.chunk(4, dim=1)
        kept = forget.sigmoid() * cell[:, layer] + entry.sigmoid() * candidate.tanh()
        x = exit_.sigmoid() * kept.tanh()
        states.append((x, kept))
    latent = policy.mlp_extractor.forward_actor(x)
    actions = policy._get_action_dist_from_latent(latent).get_actions(deterministic=True)
    hidden, cell = (torch.stack(each, 1) for each in zip(*states, strict=True))
    return actions, hidden, cell


def _check_has_no_memory(policy: Any) -> None:
    if hasattr(policy, "lstm_actor"):
        raise ZooError("a recurrent policy needs its state too: use `predict`, or `model.policy`")


def drop_graphs(policy: Any) -> None:
    """SB3's distributions keep their last forward pass, and torch cannot copy that."""
    for module in policy.modules():
        held = vars(module.action_dist) if hasattr(module, "action_dist") else {}
        for name, value in held.items():
            if isinstance(value, torch.Tensor) and value.grad_fn:
                held[name] = value.detach()
            elif name in ("distribution", "weights_dist"):
                held[name] = None
            elif name == "distributions":
                held[name] = []


def _as_arrays(observation: Any) -> Any:
    return observation if isinstance(observation, dict) else np.asarray(observation)
