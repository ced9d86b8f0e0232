"""What the forest algorithms share: acting, the columns to test, and the tree budget."""

import math
import warnings
from collections.abc import Callable
from typing import Annotated, Any, ClassVar

import numpy as np
from pydantic import Field
from stable_baselines3.common.vec_env import VecFrameStack, unwrap_vec_wrapper

from zoo.algos.rollout import Rollout
from zoo.algos.rollout_base import RolloutAlgorithm
from zoo.errors import ZooError, unknown_name
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.heads import CategoricalHead, GaussianHead
from zoo.trees.binning import BinnedData, bin_data
from zoo.trees.budget import TreeBudget
from zoo.trees.columns import single_columns, varying_features
from zoo.trees.criteria import Criterion
from zoo.trees.forest import MAX_DEPTH
from zoo.trees.growing import TreeOptions
from zoo.trees.pairs import PairFinder

Depth = Annotated[int, Field(ge=1, le=MAX_DEPTH)]
BinCount = Annotated[int, Field(ge=2, le=256)]
TreeCount = Annotated[int, Field(ge=8)]
LogStd = Annotated[float, Field(ge=-10, le=3)]

_BYTES_PER_FEATURE = 8  # the floats, their bins, and the copies that an update makes
_BYTES_PER_OUTPUT = 48
_LOG_STD_LIMITS = (-3.0, 0.5)


class ForestAlgorithm(RolloutAlgorithm):
    """An algorithm whose policy is a forest. The values below hold where it has no such option."""

    # The policy adapts to the observation space, so all of SB3's names mean the same.
    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["MlpPolicy", "CnnPolicy", "MultiInputPolicy"], ForestPolicy
    )
    normalizes_observations: ClassVar[bool] = False
    outputs_probabilities: ClassVar[bool] = False
    policy: ForestPolicy

    depth: int
    minleaf: int
    n_pairs: int
    replay_batches: int = 1
    iters: int = 1
    minleaf_fraction: float = 0.0
    minibatch: float = 1.0
    feature_fraction: float = 1.0
    criterion: Criterion = "mse"
    sign: bool = False
    l2: float = 0.0
    parent_weight: float = 0.0
    n_bins: int = 32
    max_trees: int = 4096
    log_std_init: float | None = None
    log_std_drop: float | None = None

    def _setup_model(self) -> None:
        for name in self.policy_kwargs.keys() - {"n_frames", "log_std_init"}:
            raise unknown_name("forest policy_kwargs key", name, ["n_frames", "log_std_init"])
        normalizer = self.get_vec_normalize_env()
        if normalizer and normalizer.norm_obs and normalizer.training:
            message = "running statistics drift under a forest's thresholds: use norm_obs=False"
            warnings.warn(message, stacklevel=4)
        if self.env and (stack := unwrap_vec_wrapper(self.env, VecFrameStack)):
            self.policy_kwargs = {"n_frames": stack.stacked_obs.n_stack} | self.policy_kwargs
        policy_class: Any = self.policy_class
        self.policy = policy_class(
            self.observation_space,
            self.action_space,
            self.depth,
            outputs_probabilities=self.outputs_probabilities,
            **{"log_std_init": self.log_std_init} | self.policy_kwargs,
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

    def memory_needed(self, total_timesteps: int) -> float:
        forest, batch = self.policy.forest, self.steps_per_env * self.n_envs
        n_batches = math.ceil(total_timesteps / batch)
        n_rows = batch * (min(self.replay_batches, n_batches) + 1)
        n_trees = min(self.max_trees, n_batches * self.iters)
        per_row = _BYTES_PER_FEATURE * forest.n_features + _BYTES_PER_OUTPUT * forest.n_outputs
        return float(n_rows * per_row + 8 * n_trees * forest.n_outputs * 2**self.depth)

    def _output_function(self) -> Callable[[np.ndarray], np.ndarray]:
        return self.policy.forest.predict

    def _checked_rollout(self, saved: dict[str, np.ndarray]) -> Rollout:
        """A rollout from a file. Kernels check no bounds, so everything is checked here."""
        head, n_steps = self.policy.head, len(saved["rewards"])
        steps, n_features = (n_steps, self.n_envs), len(self.policy.features)
        example = head.mode(np.zeros((1, head.n_outputs), np.float32))
        layout: dict[str, Any] = {
            "features": ((*steps, n_features), np.float32),
            "outputs": ((*steps, head.n_outputs), np.float32),
            "actions": ((*steps, example.shape[1]), example.dtype),
            "log_probs": (steps, np.float32),
            "rewards": (steps, float),
            "terminated": (steps, bool),
            "truncated": (steps, bool),
            "timed_out_at": ((np.count_nonzero(saved["truncated"]), n_features), np.float32),
            "last_features": ((self.n_envs, n_features), np.float32),
        }
        arrays = {
            name: np.ascontiguousarray(saved[name], dtype).reshape(shape)
            for name, (shape, dtype) in layout.items()
        }
        checks = [np.isfinite(array) for array in arrays.values()]
        if isinstance(head, CategoricalHead):
            checks += [arrays["actions"] >= 0, arrays["actions"] < np.diff(head.bounds)]
        if not all(check.all() for check in checks):
            raise ZooError("its replayed steps hold impossible values")
        return Rollout(**arrays)

    def _tree_options(self) -> TreeOptions:
        return TreeOptions(
            depth=self.depth,
            criterion=self.criterion,
            minleaf=self.minleaf,
            minleaf_fraction=self.minleaf_fraction,
            row_fraction=self.minibatch,
            feature_fraction=self.feature_fraction,
            l2=self.l2,
            sign=self.sign,
            parent_weight=self.parent_weight,
        )

    def _bin(self, x: np.ndarray, newest_gradients: np.ndarray, *more: np.ndarray) -> BinnedData:
        """Bin the varying features, the pairs that the newest rows favour, and `more`."""
        newest = x[-len(newest_gradients) :]
        pairs = self.pair_finder.propose(newest, newest_gradients, self.n_pairs, self.rng)
        columns = np.concatenate([single_columns(varying_features(x)), pairs, *more])
        return bin_data(x, columns, self.n_bins, self.rng)

    def _update_log_std(self, advantages: np.ndarray, noise: np.ndarray, ent_coef: float) -> None:
        """For Box actions: follow the schedule, or else take one natural-gradient step."""
        head = self.policy.head
        if not isinstance(head, GaussianHead):
            return
        if self.log_std_drop is None:
            gradient = (advantages * (noise**2 - 1)).mean(axis=0) + ent_coef
            head.log_std = np.clip(head.log_std + gradient / 2, *_LOG_STD_LIMITS)
        else:
            drop = self.log_std_drop * (1 - self._current_progress_remaining)
            head.log_std[:] = head.log_std_init - drop
        self.logger.record("train/std", float(head.output_scale.mean()))
