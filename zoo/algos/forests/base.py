"""What the forest algorithms share: acting, the columns to test, and the tree budget."""

import math
import warnings
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper

from zoo.algos.options import Count, CountOrZero, Share, with_options
from zoo.errors import unknown_name
from zoo.learning.batch import Batch
from zoo.learning.collecting import BatchAlgorithm, BatchSteps, Function
from zoo.policies.features import pack, packed_dtype
from zoo.policies.forest_policy import ForestPolicy
from zoo.trees.binning import BinnedData, bin_data
from zoo.trees.budget import TreeBudget
from zoo.trees.columns import single_columns, varying_features
from zoo.trees.forest import MAX_DEPTH
from zoo.trees.growing import TreeOptions
from zoo.trees.pairs import PairFinder

Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH), "Tests per tree."]
MinLeaf = Annotated[Count, "A node with fewer rows keeps its parent's value."]
Minibatch = Annotated[Share, "The share of the rows that chooses a tree's tests; leaves use all."]
FeatureFraction = Annotated[Share, "The share of the columns that a tree may test."]
MaxTrees = Annotated[
    int, Field(ge=8), "The policy's budget; past it, the lightest trees are folded into the rest."
]

_POLICY_KWARGS = ("n_frames", "images", "exact_changes", "most_flags", "names", "log_std_init")
_BYTES_PER_FEATURE = 8  # the floats, their bins, and the copies that an update makes
_BYTES_PER_OUTPUT = 48


class _ForestBase(BatchAlgorithm):
    """What is no option, and the values that hold where an algorithm has no such option."""

    policy: ForestPolicy  # type: ignore[assignment]  # no BasePolicy
    n_bins: int = 32
    max_trees: int = 4096
    log_std_init: float | None = None


@with_options
class ForestAlgorithm(_ForestBase):
    """An algorithm whose policy is a forest."""

    # The policy adapts to the observation space, so all of SB3's names mean the same.
    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["MlpPolicy", "CnnPolicy", "MultiInputPolicy"], ForestPolicy
    )
    normalizes_observations: ClassVar[bool] = False
    outputs_probabilities: ClassVar[bool] = False
    most_flags: ClassVar[int | None] = None  # only a method that fits tables can take codes
    instead_of: ClassVar[dict[str, str]] = {
        "learning_rate": "step_size, which scales each new tree",
        "batch_size": "n_steps, the steps per env that an update learns from",
    }

    n_steps: BatchSteps = None
    depth: Depth = 6
    minleaf: MinLeaf = 16
    n_pairs: Annotated[CountOrZero, "Discovered feature pairs that a batch's trees may test."] = 16

    def _setup_model(self) -> None:
        for name in self.policy_kwargs.keys() - _POLICY_KWARGS:
            raise unknown_name("forest policy_kwargs key", name, _POLICY_KWARGS)
        normalizer = self.get_vec_normalize_env()
        if normalizer and normalizer.norm_obs and normalizer.training:
            message = "running statistics drift under a forest's thresholds: use norm_obs=False"
            warnings.warn(message, stacklevel=5)
        if self.env and (stack := unwrap_vec_wrapper(self.env, VecFrameStack)):
            self.policy_kwargs = {"n_frames": stack.stacked_obs.n_stack} | self.policy_kwargs
        policy_class: Any = self.policy_class
        self.policy = policy_class(
            self.observation_space,
            self.action_space,
            self.depth,
            outputs_probabilities=self.outputs_probabilities,
            **{"log_std_init": self.log_std_init, "most_flags": self.most_flags}
            | self.policy_kwargs,
        )
        self.budget = TreeBudget(self.policy.forest, self.max_trees)
        self.pair_finder = PairFinder(len(self.policy.features))
        self.set_random_seed(self.seed)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy", "pair_finder"], []

    def get_memory(self) -> dict[str, Any]:
        return {"remembered": self.budget.remembered}

    def set_memory(self, memory: dict[str, Any]) -> None:
        self.budget.remembered = list(memory["remembered"])

    def memory_needed(self, total_timesteps: int, n_kept: int = 1, new_trees: int = 1) -> float:
        """For a method that keeps `n_kept` batches, and adds `new_trees` after each."""
        forest, batch = self.policy.forest, self.steps_per_env * self.n_envs
        n_batches = math.ceil(total_timesteps / batch)
        n_rows = batch * (min(n_kept, n_batches) + 1)
        n_trees = min(self.max_trees, n_batches * new_trees)
        per_row = _BYTES_PER_FEATURE * forest.n_features + _BYTES_PER_OUTPUT * forest.n_outputs
        return float(n_rows * per_row + 8 * n_trees * forest.n_outputs * 2**self.depth)

    def _output_function(self) -> Function:
        return self.policy.forest.predict

    def _collect(self) -> Batch:
        features, dtype = self.policy.features, packed_dtype(self.observation_space)
        if features.is_settled:
            return super()._collect()
        # The first batch chooses the features' origins, so it is played in full precision.
        batch = self._play(lambda seen: pack(seen, dtype), self.policy.outputs)
        features.settle(batch.every_state())
        return batch.with_every_state("features", features(batch.every_state()))

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(depth=self.depth, minleaf=self.minleaf)

    def _bin(self, x: np.ndarray, newest_gradients: np.ndarray, *more: np.ndarray) -> BinnedData:
        """Bin the varying features, the pairs that the newest rows favour, and `more`."""
        newest = x[-len(newest_gradients) :]
        pairs = self.pair_finder.propose(newest, newest_gradients, self.n_pairs, self.rng)
        columns = np.concatenate([single_columns(varying_features(x)), pairs, *more])
        return bin_data(x, columns, self.n_bins, self.rng)
