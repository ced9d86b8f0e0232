"""ForestPPO's options. Those that are None adapt to the task."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field

from zoo.algos.forests.base import Minibatch
from zoo.algos.forests.boosting import BoostingAlgorithm
from zoo.algos.options import (
    Count,
    EntCoef,
    Fraction,
    NonNegative,
    Scheduled,
    Share,
    with_options,
)
from zoo.errors import ZooError

FOREST_CRITIC: dict[str, Any] = {
    "valiters": 12,
    "valstep": 0.15,
    "max_critic_trees": 256,
    "decay": 1.0,
}


@with_options
class PPOOptions(BoostingAlgorithm):
    """What a user may set."""

    instead_of: ClassVar[dict[str, str]] = BoostingAlgorithm.instead_of | {
        "n_epochs": "iters, the policy trees per batch",
        "vf_coef": "nothing: the critic shares no weights with the policy",
        "buffer_size": "replay_batches",
    }
    most_flags: ClassVar[int | None] = 64

    replay_batches: Annotated[Count, "An update learns from this many of the latest batches."] = 4
    gamma: Annotated[
        Fraction | None,
        "The discount. None is 0.995, or 0.999 once the critic has proved misleading.",
    ] = None  # type: ignore[assignment]
    gae_lambda: Annotated[
        Fraction | None,
        "Trades the critic's bias (0) against the returns' variance (1). None follows how well "
        "the critic holds up, or is 0.95 with a forest as the critic.",
    ] = None
    clip_range: Annotated[
        Scheduled, "How far an update may move an action's probability ratio from 1."
    ] = 0.2
    ent_coef: EntCoef = "lin_0.003"
    max_entropy: Annotated[
        Scheduled | None,
        "For choices: the logits are scaled up while their mean entropy is above this share of "
        "random play's. That stops at 0.12, as a greedy policy cannot learn.",
    ] = None
    novelty: Annotated[
        Scheduled, "Weight of the bonus for rare states, which lasts while rewards are rare."
    ] = "lin_1.0"
    noise_hold: Annotated[
        Scheduled | None,
        "The chance that an env explores with the same noise as at its last step. None is 0, "
        "unless the critic has proved misleading and the actions are a Box.",
    ] = None
    reward_power: Annotated[
        Fraction,
        "Rewards are raised to this and keep their sign. Below 1, rare large ones drown the rest "
        "less.",
    ] = 1.0
    balance_losses: Annotated[
        bool,
        "Shrink negative rewards, by up to ten times, while they outweigh the positive ones. For "
        "contests, where a losing player would otherwise learn to stall.",
    ] = False
    iters: Annotated[Count, "Policy trees per batch."] = 12
    step_size: Annotated[
        Scheduled | None,
        "What a policy tree's leaves are multiplied by. None starts at 0.5 (with Box actions 0.3, "
        "or 0.17 with long traces) and falls to a tenth of that.",
    ] = None
    linear_step: Annotated[
        NonNegative | None,
        "The linear part's step, as a multiple of `step_size`. 0 gives trees alone, and so do more "
        "than 512 features. None is 1.2, or 0.6 for choices that a network judges.",
    ] = None
    critic_type: Annotated[
        Literal["network", "forest"] | None,
        "None is a forest if one of its options is set, if most of the first batch's rewards are "
        "equal, or with over 512 features or a category of over 64 values; otherwise a network.",
    ] = None
    valiters: Annotated[Count | None, "A forest critic's trees per batch; None is 12."] = None
    valstep: Annotated[
        Annotated[float, Field(gt=0, lt=2)] | None,
        "What a critic tree's least-squares step is multiplied by; None is 0.15.",
    ] = None
    max_critic_trees: Annotated[
        Annotated[int, Field(ge=8)] | None, "As `max_trees`, for a forest critic; None is 256."
    ] = None
    minibatch: Minibatch = 0.25
    l2: Annotated[
        NonNegative | None,
        "Damps the leaves that few rows reach. None is 20, and more where rewards are mostly luck.",
    ] = None  # type: ignore[assignment]
    parent_weight: Annotated[
        NonNegative,
        "Above 0, leaves that few rows reach are drawn to their parent node with this weight, and "
        "`l2` only chooses the tests.",
    ] = 0.0
    log_std_drop: Annotated[
        Annotated[float, Field(ge=0, le=10)] | Literal["auto"] | None,
        "How far `log_std` falls, evenly, over the run. `auto` is 1, with less noise where it "
        "costs much of the return, and at first more where it costs little. None learns it.",
    ] = "auto"

    # From unixpickle/treeagent, and off by default.
    decay: Annotated[Share | None, "Scales the older critic trees before each new one."] = None
    step_adaptation: Annotated[
        float,
        Field(ge=1, le=2),
        "The step grows by this factor after a batch whose last tree still improved the "
        "objective, and shrinks by it otherwise. 1 turns that off.",
    ] = 1.0
    reweight_step: Annotated[
        NonNegative,
        "Re-weight the older policy trees by gradient with this step, and prune those whose "
        "weight turns negative. 0 turns that off.",
    ] = 0.0

    def _check_options(self) -> None:
        given = self._forest_critic_options()
        if given and self.critic_type == "network":
            raise ZooError(f"{next(iter(given))} is for a forest as the critic, not a network")
        critic = FOREST_CRITIC | given
        if self.iters > self.max_trees or critic["valiters"] > critic["max_critic_trees"]:
            raise ZooError("iters and valiters cannot exceed max_trees and max_critic_trees")

    def _forest_critic_options(self) -> dict[str, Any]:
        return {name: value for name in FOREST_CRITIC if (value := getattr(self, name))}
