"""PPO's clipped objective on one batch, as a function of the policy's outputs there."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from zoo.maths.distributions import Derivatives, clipped_surrogate, clipped_surrogate_weights
from zoo.policies.heads import Head, Masks

PULL_INTO_BOX = 0.03  # a mean outside the box acts like one on its edge, but explores less
MAX_LOG_RATIO = 1.0  # PPO's clip does not bound the weight of a bad action that became likelier


class Slope(NamedTuple):
    gradients: np.ndarray  # uphill, at each row's outputs, in the head's `output_scale`
    ratios: np.ndarray
    terms: Derivatives


@dataclass(frozen=True)
class PPOObjective:
    """`min(r A, clip(r, 1 - clip_range, 1 + clip_range) A) + ent_coef H` (Schulman et al. 2017),
    where r is an action's probability over what it was at the start of the update.
    """

    head: Head
    actions: np.ndarray
    masks: Masks
    start_log_probs: np.ndarray
    advantages: np.ndarray
    clip_range: float
    ent_coef: float

    def slope(self, outputs: np.ndarray) -> Slope:
        terms = self.head.derivatives(outputs, self.actions, self.masks)
        ratios = np.exp(np.minimum(terms.log_prob - self.start_log_probs, MAX_LOG_RATIO))
        weights = clipped_surrogate_weights(ratios, self.advantages, self.clip_range)
        gradients = weights[:, None] * terms.score + self.ent_coef * terms.entropy_gradient
        means = self.head.means(outputs)
        self.head.means(gradients)[:] -= PULL_INTO_BOX * (means - means.clip(-1, 1))
        return Slope(gradients, ratios, terms)

    def surrogate(self, slope: Slope) -> float:
        return clipped_surrogate(slope.ratios, self.advantages, self.clip_range)

    def diagnostics(self, slope: Slope) -> dict[str, float]:
        """Under SB3's names."""
        ratios = slope.ratios
        return {
            "approx_kl": float(np.mean(ratios - 1 - np.log(ratios + 1e-30))),
            "clip_fraction": float(np.mean(np.abs(ratios - 1) > self.clip_range)),
            "entropy_loss": -float(slope.terms.entropy.mean()),
            "policy_gradient_loss": -self.surrogate(slope),
        }
