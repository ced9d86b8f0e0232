"""What PoWER and HiREPS share: trying sampled weights on whole episodes, side by side."""

import copy
from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any, ClassVar, NamedTuple

import numpy as np
from pydantic import Field

from zoo.algos.options import Count, Fraction, Positive, Scheduled, with_options
from zoo.errors import ZooError
from zoo.learning.loop import ZooAlgorithm
from zoo.maths.search import with_eigenvalue_floor
from zoo.policies.bases import BasisName
from zoo.policies.linear_policy import LinearPolicy

Population = Annotated[int, Field(ge=2), "Candidates per start, who all play from the same seed."]
Starts = Annotated[Count, "Starts per epoch."]


class Trials(NamedTuple):
    """A row per episode, with those of one start together."""

    contexts: np.ndarray
    weights: np.ndarray
    returns: np.ndarray  # (n_starts, population)


@with_options
class SearchAlgorithm(ZooAlgorithm[Trials]):
    """An epoch draws `n_starts` seeds, and plays `population` candidates from each."""

    policy_aliases: ClassVar[dict[str, Any]] = dict.fromkeys(
        ["LinearPolicy", "MlpPolicy", "MultiInputPolicy"], LinearPolicy
    )
    population: Population = 16
    n_starts: Starts = 1
    std_init: Annotated[Positive, "The first standard deviation of every weight."] = 1.0
    min_std: Annotated[Scheduled, "The least standard deviation in any direction."] = 0.05
    covariance_step: Annotated[Fraction, "How far an epoch moves it to the fitted one."] = 0.1
    feature_map: Annotated[
        BasisName, "`identity`, `polynomial`, `joint_angle` (a polynomial of angles) or `rbf`."
    ] = "identity"
    degree: Annotated[int, Field(ge=1, le=16), "Of the two polynomial maps."] = 3
    angle_pairs: Annotated[
        Sequence[tuple[int, int]], "For `joint_angle`, the indices of each angle's cosine and sine."
    ] = ((0, 1),)
    n_centres: Annotated[int, Field(ge=2), "For `rbf`, along each input."] = 3
    bias: Annotated[bool, "Give all but `rbf` a constant feature."] = True
    max_episode_steps: Annotated[Count, "An episode is scored after so many steps at most."] = (
        30_000
    )

    def _setup_model(self, **more: Any) -> None:
        if self.policy_kwargs.keys() - {"images"}:
            name = type(self).__name__
            raise ZooError(f"{name} takes no policy_kwargs but `images`; see its feature_map")
        policy_class: Any = self.policy_class
        self.policy = policy_class(
            self.observation_space,
            self.action_space,
            std_init=self.std_init,
            name=self.feature_map,
            degree=self.degree,
            bias=self.bias,
            angle_pairs=self.angle_pairs,
            n_centres=self.n_centres,
            **self.policy_kwargs | more,
        )
        self.set_random_seed(self.seed)

    def _get_torch_save_params(self) -> tuple[list[str], list[str]]:
        return ["policy"], []

    @abstractmethod
    def _draw(self, first_observations: Any) -> tuple[np.ndarray, np.ndarray]:
        """For each env, the context that the update needs, and the weights to try."""

    def _collect(self) -> Trials:
        seeds = self.rng.integers(2**31, size=self.n_starts).repeat(self.population)
        with self._frozen_statistics() as observe:
            waves = [
                self._play(np.resize(seeds[first : first + self.n_envs], self.n_envs), observe)
                for first in range(0, len(seeds), self.n_envs)
            ]
        contexts, weights, returns = (
            np.concatenate(each)[: len(seeds)] for each in zip(*waves, strict=True)
        )
        return Trials(contexts, weights, returns.reshape(self.n_starts, self.population))

    def _play(self, seeds: np.ndarray, observe: Callable[[], None]) -> Trials:
        """One episode in each env. What an env plays after its own has ended does not count."""
        assert self.env is not None
        self.env.unwrapped._seeds = seeds.tolist()  # `VecEnv.seed` gives each env another seed
        self._reset_env()
        contexts, weights = self._draw(self._last_obs)
        normalizer = self.get_vec_normalize_env()  # its clip would change which episode is best
        returns, is_playing = np.zeros(self.n_envs), np.ones(self.n_envs, bool)
        for _ in range(self.max_episode_steps):
            step = self._step_env(self.policy.act_with(weights, self._last_obs, self._masks()))
            observe()
            returns += (normalizer.old_reward if normalizer else step.rewards) * is_playing
            is_playing &= ~(step.terminated | step.truncated)
            if not is_playing.any():
                break
        return Trials(contexts, weights, returns)

    def _blend(self, old: np.ndarray, fitted: np.ndarray) -> np.ndarray:
        """Few samples carry the weight, so a fitted covariance alone would lose its rank."""
        blended = old + self.covariance_step * (fitted - old)
        return with_eigenvalue_floor(blended, self._now(self.min_std) ** 2)

    @contextmanager
    def _frozen_statistics(self) -> Iterator[Callable[[], None]]:
        """Every candidate sees one normaliser. Yields what to call after each step."""
        normalizer: Any = self.get_vec_normalize_env()
        if not (normalizer and normalizer.training and normalizer.norm_obs):
            yield lambda: None
            return
        pending = copy.deepcopy(normalizer.obs_rms)

        def observe() -> None:
            if isinstance(pending, dict):
                for key, moments in pending.items():
                    moments.update(normalizer.old_obs[key])
            else:
                pending.update(normalizer.old_obs)

        normalizer.training = False
        try:
            yield observe
            normalizer.obs_rms = pending
        finally:
            normalizer.training = True
