"""A policy that is one small tree."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from zoo.policies import tracing
from zoo.policies.array_policy import ArrayPolicy
from zoo.policies.features import FeatureMap, Images
from zoo.policies.heads import Head
from zoo.policies.tracing import constant
from zoo.spaces import Space
from zoo.trees import rules
from zoo.trees.attribution import TreeAttribution
from zoo.trees.rules import Branch, FlatTrees, Formula, Leaf, Node


class TreePolicy(ArrayPolicy):
    """A leaf has a constant for each option, the highest legal one of which is played, and then a
    formula for each number of a Box, in the env's own units.

    :param features: Another policy's, in place of a new `FeatureMap` with the two options after it.
    :param ranks_actions: Leaves order all the options, for envs with masks.
    """

    always_greedy = True
    source_form = "tree"
    feature_type = np.float64

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        features: FeatureMap | None = None,
        n_frames: int = 1,
        images: Images = None,
        ranks_actions: bool = False,
        names: list[list[str]] | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.features = features or FeatureMap(observation_space, n_frames, images)
        self.head, self.names = Head(action_space), names
        self.features.is_settled, self.ranks_actions = True, ranks_actions
        boxes = [part for part in self.head.parts.values() if part.scale is not None]
        logits = np.zeros(self.head.n_logits)
        self.offsets = np.concatenate([logits, *(np.ravel(box.offset) for box in boxes)])
        scales = np.concatenate([logits, *(np.ravel(np.asarray(box.scale)) for box in boxes)])
        self.scales = np.where(scales > 0, scales, 1)
        self.tree = Leaf(tuple(Formula(constant=offset) for offset in self.offsets.tolist()))

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {rules.count_leaves(self.tree)} leaves>"

    @property
    def tree(self) -> Node:
        return self._tree

    @tree.setter
    def tree(self, tree: Node) -> None:
        self._tree, self.flat = tree, FlatTrees.of([tree])

    def outputs(self, observations: Any) -> np.ndarray:
        return self.outputs_of(self.features(observations, self.feature_type))

    def outputs_of(self, x: np.ndarray) -> np.ndarray:
        return self.for_the_head(self.flat.predict(x, self.head.n_outputs)[0])

    def for_the_head(self, in_env_units: np.ndarray) -> np.ndarray:
        return np.asarray((in_env_units - self.offsets) / self.scales)

    def attribution(self, x: np.ndarray) -> TreeAttribution:
        return TreeAttribution(self.tree, x, self.offsets, self.scales)

    def trace(self, observations: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        x = self.features(observations, self.feature_type, tracing.TORCH)

        def value(formula: Formula) -> torch.Tensor:
            terms = zip(formula.features, formula.weights, strict=True)
            total = sum((constant(w) * x[:, feature] for feature, w in terms), 0 * x[:, 0])
            return total + constant(formula.constant)

        def outputs(node: Node) -> torch.Tensor:
            if isinstance(node, Branch):
                is_high = value(node.test)[:, None] > 0
                return torch.where(is_high, outputs(node.high), outputs(node.low))
            if not any(formula.features for formula in node.outputs):
                return 0 * x[:, :1] + constant([formula.constant for formula in node.outputs])
            return torch.stack(list(map(value, node.outputs)), 1)

        return (outputs(self.tree) - constant(self.offsets)) / constant(self.scales), {}

    def state_dict(self) -> dict[str, np.ndarray]:
        return rules.state_of(self.tree) | self.features.state_dict()

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        self.tree = rules.tree_from(state, len(self.features), self.head.n_outputs)
        self.features.load_state_dict(state)
