"""A policy whose action distribution comes from a forest."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from zoo.errors import ZooError
from zoo.policies import tracing
from zoo.policies.array_policy import ArrayPolicy
from zoo.policies.features import FeatureMap, Images
from zoo.policies.heads import Head
from zoo.spaces import Space
from zoo.trees.attribution import Attribution
from zoo.trees.forest import Forest


class ForestPolicy(ArrayPolicy):
    """observation -> `features` -> `forest` -> `head` -> action.

    The four options from `n_frames` are `FeatureMap`'s; the next two are `Head`'s.
    """

    source_form = "forest"
    feature_type = np.float32

    def __init__(
        self,
        observation_space: Space,
        action_space: Space,
        depth: int,
        n_frames: int = 1,
        images: Images = None,
        exact_changes: bool = True,
        most_flags: int | None = None,
        log_std_init: float | None = None,
        outputs_probabilities: bool = False,
        names: list[list[str]] | None = None,
    ) -> None:
        super().__init__(observation_space, action_space)
        self.features = FeatureMap(observation_space, n_frames, images, exact_changes, most_flags)
        self.names = names
        self.head = Head(action_space, log_std_init, outputs_probabilities)
        self.forest = Forest(len(self.features), self.head.n_outputs, depth, self.features.codes)
        if outputs_probabilities:
            self.forest.bias[:] = 1 / self.head.n_outputs

    def __repr__(self) -> str:
        forest = self.forest
        shape = f"{forest.n_features:,} features, {forest.n_outputs} outputs"
        return f"<{type(self).__name__}: {len(forest):,} trees of depth {forest.depth}, {shape}>"

    def outputs(self, observations: Any) -> np.ndarray:
        return self.forest.predict(self.features(observations))

    def outputs_of(self, x: np.ndarray) -> np.ndarray:
        return self.forest.predict(x)

    def trace(self, observations: Any, state: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
        x = self.features(observations, ops=tracing.TORCH)
        return tracing.forest_outputs(self.forest, x), {}

    def attribution(self, x: np.ndarray) -> Attribution:
        return Attribution(self.forest, x)

    def state_dict(self) -> dict[str, np.ndarray]:
        noise = {"log_std": self.head.log_std.copy()} if self.head.n_means else {}
        return self.forest.state_dict() | self.features.state_dict() | noise

    def load_state_dict(self, state: Mapping[str, np.ndarray], strict: bool = True) -> None:
        self.forest.load_state_dict(state)
        self.features.load_state_dict(state)
        self.features.is_settled |= len(self.forest) > 0  # format 1 has trees, and no origins
        if self.head.n_means:
            log_std = np.array(state["log_std"], np.float32)
            if log_std.shape != self.head.log_std.shape or not np.isfinite(log_std).all():
                raise ZooError("the policy's log_std does not fit its action space")
            self.head.log_std = log_std
