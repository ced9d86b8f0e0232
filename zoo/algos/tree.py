"""One small tree, distilled from another agent."""

from typing import Annotated, Any, ClassVar, NoReturn, Self

from pydantic import Field

from zoo.algos.options import Count, with_options
from zoo.errors import ZooError
from zoo.learning.loop import ZooAlgorithm
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import MAX_LEAVES


@with_options
class Tree(ZooAlgorithm[None]):
    """What `zoo.distill` makes. It plays, saves and exports as any model does, and cannot `learn`.

    `zoo train --algo tree` and `zoo compare` train a forest, and then distil that.
    """

    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["MlpPolicy", "CnnPolicy", "MultiInputPolicy"], TreePolicy
    )
    taught_by: ClassVar[str | None] = "forest_ppo"
    normalizes_observations: ClassVar[bool] = False

    max_leaves: Annotated[
        Annotated[int, Field(ge=1, le=MAX_LEAVES)] | None,
        "None tries a range, and keeps the smallest tree that is good enough.",
    ] = None
    max_terms: Annotated[Count | None, "In a test (3 at most), or a Box action's formula."] = None

    def learn(self, *args: Any, **kwargs: Any) -> Self:
        self._collect()

    def _setup_model(self) -> None:
        policy_class: Any = self.policy_class
        self.policy = policy_class(self.observation_space, self.action_space, **self.policy_kwargs)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    def _collect(self) -> NoReturn:
        raise ZooError("a tree does not learn by itself: train another agent, and `zoo distill` it")

    def _update(self, experience: None) -> None:
        self._collect()
