"""The learn loop and the env step that all of our algorithms share."""

import time
import warnings
from abc import abstractmethod
from contextlib import AbstractContextManager, suppress
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import Annotated, Any, ClassVar, NamedTuple, Self

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.type_aliases import GymEnv, MaybeCallback
from stable_baselines3.common.utils import safe_mean

from zoo.algos.options import Count, Schedule, Seed, with_options
from zoo.envs.building import usable_env
from zoo.envs.finite import check_finite
from zoo.envs.masks import MaskReader
from zoo.envs.stacking import stacking_of
from zoo.errors import NonFiniteError, ZooError, unknown_name
from zoo.kernels import one_blas_thread
from zoo.learning.saving import SavedSafely
from zoo.policies.array_policy import ArrayPolicy, as_batch
from zoo.spaces import NESTED_SPACES, PLAIN_SPACES, Space
from zoo.storage.model_file import Location


class Step(NamedTuple):
    """What came of one action in each env. The new observations are in `_last_obs`."""

    rewards: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    timed_out_at: Any = None  # the true last observations of the truncated envs, batched
    timed_out_masks: np.ndarray | None = None


class StoppedByCallback(Exception):  # noqa: N818
    """Leaves `learn` from inside a step. It is not an error."""


@dataclass(eq=False, repr=False)
class _CommonOptions:
    policy: InitVar[Any]
    env: InitVar[GymEnv | str | None]
    _: KW_ONLY
    stats_window_size: Annotated[Count, "Episodes that the logged means are over."] = 100
    tensorboard_log: Annotated[str | None, "A folder for TensorBoard's logs."] = None
    policy_kwargs: Annotated[dict[str, Any] | None, "Arguments of the policy's class."] = None
    verbose: Annotated[int, "1 prints SB3's tables."] = 0
    seed: Annotated[Seed | None, "Repeats a run."] = None
    device: Annotated[Any, "For torch."] = "auto"
    _init_setup_model: InitVar[bool] = True


@with_options
class ZooAlgorithm[Experience](SavedSafely, _CommonOptions):  # type: ignore[misc]
    """A subclass writes `_setup_model`, `_collect` (calling `_step_env`) and `_update`.

    It is decorated with `with_options`, and each option becomes an attribute.
    `_get_torch_save_params` names the attributes that are saved, which need only a `state_dict`.
    """

    action_spaces: ClassVar[tuple[type[Space], ...]] = (*PLAIN_SPACES, *NESTED_SPACES)
    takes_masks: ClassVar[bool] = True

    def __post_init__(self, policy: Any, env: GymEnv | str | None, _init_setup_model: bool) -> None:
        self._check_options()
        if isinstance(policy, str) and policy not in self.policy_aliases:
            raise unknown_name("policy", policy, self.policy_aliases)
        if (env := usable_env(env)) is not None:
            self._check_action_space(env.action_space)
        SavedSafely.__init__(
            self,
            self.policy_aliases[policy] if isinstance(policy, str) else policy,
            env,
            learning_rate=getattr(self, "learning_rate", 0.0),
            policy_kwargs=self.policy_kwargs,
            stats_window_size=self.stats_window_size,
            tensorboard_log=self.tensorboard_log,
            verbose=self.verbose,
            device=self.device,
            support_multi_env=True,
            seed=self.seed,
        )
        self.scalars: dict[str, float] = {}  # running figures that are saved with the model
        self.rng = np.random.default_rng(self.seed)
        self.was_masked = False  # in training
        if _init_setup_model:
            self._setup_model()

    def _check_options(self) -> None:
        """Refuse options that are each valid, and contradict one another."""

    @abstractmethod
    def _collect(self) -> Experience:
        """Play for a while."""

    @abstractmethod
    def _update(self, experience: Experience) -> None:
        """Learn from what `_collect` returned."""

    def _on_env_reset(self) -> None:
        """Forget whatever assumed that the episodes in progress would go on."""

    def _on_new_env(self) -> None:
        """Drop whatever is laid out for the envs that were there before."""

    def _limited_threads(self) -> AbstractContextManager[Any]:
        return one_blas_thread()

    def learn(
        self,
        total_timesteps: int,
        callback: MaybeCallback = None,
        log_interval: int | None = 1,
        tb_log_name: str | None = None,
        reset_num_timesteps: bool = True,
        progress_bar: bool = False,
    ) -> Self:
        """Train for `total_timesteps` env steps, as in SB3. `log_interval` counts updates.

        Schedules run over this call, unless it goes on with one that was cut short.
        """
        if self.env is None:
            raise ZooError("this model has no env: pass one to `load`, or call `set_env`")
        if reset_num_timesteps or self._last_obs is None:
            self._on_env_reset()
        # Counted from 0, a notebook's later calls would all crawl along the schedules' ends.
        is_finished = not reset_num_timesteps and self.num_timesteps >= self._total_timesteps
        began = self.num_timesteps if is_finished else 0
        total_timesteps, callback = self._setup_learn(
            int(total_timesteps),
            callback,
            reset_num_timesteps,
            tb_log_name or type(self).__name__,
            progress_bar,
        )
        check_finite("observation", self._last_obs)
        iteration = 0
        callback.on_training_start(locals(), globals())
        with suppress(StoppedByCallback):
            while self.num_timesteps < total_timesteps:
                callback.on_rollout_start()
                progress = (self.num_timesteps - began) / (total_timesteps - began)
                self._current_progress_remaining = 1 - progress
                try:
                    with self._limited_threads():
                        experience = self._collect()
                except BaseException:
                    self._on_env_reset()  # the steps so far are lost, which leaves a gap
                    raise
                callback.on_rollout_end()
                with self._limited_threads():
                    self._update(experience)
                self._n_updates += 1
                iteration += 1
                if log_interval and iteration % log_interval == 0:
                    self.dump_logs(iteration)
        callback.on_training_end()
        return self

    def _setup_learn(self, *args: Any, **kwargs: Any) -> tuple[int, BaseCallback]:
        assert self.env is not None
        total_timesteps, self._callback = super()._setup_learn(*args, **kwargs)
        self._masks = MaskReader(self.env)
        self.was_masked = self._masks() is not None
        return total_timesteps, self._callback

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: Any = None,
    ) -> tuple[Any, tuple[np.ndarray, ...] | None]:
        """As in SB3. `action_masks` are those of the env's `action_masks()`, as in sb3-contrib."""
        if self.was_masked and action_masks is None:
            message = "this model learned with masks; without action_masks= it may act illegally"
            warnings.warn(message, stacklevel=2)
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks)

    def action_probabilities(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        return np.asarray(self.policy.action_probabilities(observation, action_masks))

    def predict_values(self, observation: Any, action_masks: Any = None) -> np.ndarray:
        batch, is_single = as_batch(observation, self.observation_space)
        values = self._values(batch, action_masks)
        return np.asarray(values[0] if is_single else values, float)

    def _values(self, observations: Any, action_masks: Any) -> np.ndarray:
        raise ZooError(f"{type(self).__name__} has no critic, so it predicts no values")

    def _step_env(self, actions: np.ndarray) -> Step:
        """Step every env, and tell the callbacks, which may end `learn` here."""
        assert self.env is not None
        try:
            new_obs, rewards, dones, infos = self.env.step(actions)
            check_finite("observation", new_obs)
            check_finite("reward", rewards)
            step = self._outcome(rewards, dones, infos)
        except NonFiniteError as error:
            self._last_obs = None
            raise NonFiniteError(f"{error}, after {self.num_timesteps:,} steps") from None
        self.num_timesteps += self.n_envs
        self._last_obs, self._last_episode_starts = new_obs, dones  # type: ignore[assignment]
        self._callback.update_locals(locals())
        if not self._callback.on_step():
            raise StoppedByCallback
        return step

    def _outcome(self, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]) -> Step:
        if not dones.any():
            return Step(rewards, dones, dones)
        self._update_info_buffer(infos, dones)
        truncated = dones & np.array([info.get("TimeLimit.truncated", False) for info in infos])
        if not truncated.any():
            return Step(rewards, dones, truncated)
        timed_out = [infos[index] for index in np.flatnonzero(truncated)]
        finals = [info["terminal_observation"] for info in timed_out]
        observations: Any
        if isinstance(finals[0], dict):
            observations = {key: np.array([each[key] for each in finals]) for key in finals[0]}
        else:
            observations = np.array(finals)
        check_finite("last observation", observations, np.flatnonzero(truncated))
        masks = np.array(list(map(self._masks.at_time_out, timed_out))) if self.was_masked else None
        return Step(rewards, dones & ~truncated, truncated, observations, masks)

    def _reset_env(self) -> None:
        """Abandon the episodes in progress."""
        assert self.env is not None
        self._last_obs = self.env.reset()  # type: ignore[assignment]
        self._last_episode_starts = np.ones(self.n_envs, bool)
        check_finite("observation", self._last_obs)

    def _now(self, option: float | Schedule | str) -> float:
        """A scheduled option's value at this point of training."""
        return float(option(self._current_progress_remaining) if callable(option) else option)

    def dump_logs(self, iteration: int = 0) -> None:
        seconds = max((time.time_ns() - self.start_time) / 1e9, 1e-9)
        record = self.logger.record
        if self.ep_info_buffer:
            record("rollout/ep_rew_mean", safe_mean([each["r"] for each in self.ep_info_buffer]))
            record("rollout/ep_len_mean", safe_mean([each["l"] for each in self.ep_info_buffer]))
        if self.ep_success_buffer:
            record("rollout/success_rate", safe_mean(list(self.ep_success_buffer)))
        record("time/fps", int((self.num_timesteps - self._num_timesteps_at_start) / seconds))
        record("time/iterations", iteration, exclude="tensorboard")
        record("time/time_elapsed", int(seconds), exclude="tensorboard")
        record("time/total_timesteps", self.num_timesteps, exclude="tensorboard")
        record("train/n_updates", self._n_updates, exclude="tensorboard")
        self.logger.dump(step=self.num_timesteps)

    def set_env(self, env: GymEnv, force_reset: bool = True) -> None:
        layout = stacking_of(self.env)
        super().set_env(usable_env(env), force_reset)
        if hasattr(self, "policy") and stacking_of(self.env) != layout:
            self._on_new_env()

    def set_random_seed(self, seed: int | None = None) -> None:
        super().set_random_seed(seed)
        if seed is not None:
            self.rng = np.random.default_rng(seed)
            if isinstance(policy := getattr(self, "policy", None), ArrayPolicy):
                policy.rng = np.random.default_rng([seed, 1])

    def set_parameters(
        self, load_path_or_dict: Any, exact_match: bool = True, device: Any = "auto"
    ) -> None:
        """Take the parameters from `get_parameters()` or from a model file."""
        if not isinstance(load_path_or_dict, dict):
            load_path_or_dict = type(self).load(load_path_or_dict, device=device).get_parameters()
        super().set_parameters(load_path_or_dict, exact_match, device)
        self._on_env_reset()

    def _check_action_space(self, space: Space) -> None:
        if not isinstance(space, self.action_spaces):
            supported = ", ".join(kind.__name__ for kind in self.action_spaces)
            raise ZooError(
                f"{type(self).__name__} does not support {space} actions, only {supported}"
            )

    def _saved_options(self) -> dict[str, Any]:
        current = {name: getattr(self, name, given) for name, given in self.options.items()}
        return current | {"policy": self.options["policy"]}

    def _saved_state(self) -> dict[str, Any]:
        return {
            "parameters": self.get_parameters(),
            "scalars": self.scalars,
            "rng": self.rng.bit_generator.state,
            "was_masked": self.was_masked,
        }

    def _restore_state(self, state: dict[str, Any], path: Location) -> None:
        self.set_parameters(dict(state["parameters"]))
        self.scalars = {name: float(state["scalars"][name]) for name in self.scalars}
        self.rng.bit_generator.state = state["rng"]
        self.was_masked = bool(state.get("was_masked"))
