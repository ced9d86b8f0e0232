"""The usual Atari protocol, for RAM and pixels alike.

SB3's `AtariWrapper` cannot serve: it takes a maximum over frames, which corrupts RAM, and with
life-loss episodes off it stops pressing FIRE, so evaluation would be a different game.
"""

import struct
from typing import Annotated, Any, SupportsFloat

import gymnasium
import numpy as np
from ale_py import Action, ALEState
from gymnasium.wrappers import AtariPreprocessing
from pydantic import Field

from zoo.envs.recipe import Record

LIFE_LOST = "life_lost"
_UNUSUAL_SETTINGS = {"continuous", "sound_obs", "max_episode_steps"}
_FRAMES_TO_UNSTICK = 32
_SERIALIZED_TRUE = 0xFAB1FAB2


class AtariOptions(Record):
    """The arguments of SB3's `AtariWrapper`, which is how a config changes them."""

    noop_max: Annotated[int, Field(ge=0, le=10_000)] = 30
    frame_skip: Annotated[int, Field(ge=1, le=1000)] = 4
    screen_size: Annotated[int, Field(ge=1, le=1000)] = 84
    terminal_on_life_loss: bool = True
    clip_reward: bool = True
    action_repeat_probability: Annotated[float, Field(ge=0, le=1)] | None = None
    skips_again: bool = False  # on top of the id's own skip, as RL Zoo does


def make_atari(
    spec: gymnasium.envs.registration.EnvSpec, kwargs: dict[str, Any], options: AtariOptions
) -> gymnasium.Env[Any, Any]:
    """Whole games with raw rewards. Frames are skipped once: here, unless the id already does."""
    settings = spec.kwargs | kwargs
    skip = options.frame_skip if settings.get("frameskip") == 1 else 1
    if options.action_repeat_probability:
        settings["repeat_action_probability"] = options.action_repeat_probability
    if settings.get("obs_type") == "ram":
        if skip > 1:
            settings["frameskip"] = skip
        env = gymnasium.make(spec, **settings)
        # The quick step goes straight to the emulator, past any wrapper that the id registers.
        is_wrapped = spec.max_episode_steps or spec.additional_wrappers
        is_plain = not (is_wrapped or settings.keys() & _UNUSUAL_SETTINGS)
        if is_plain and isinstance(settings.get("frameskip"), int):
            env = _QuickRam(env, settings["frameskip"], bool(settings.get("full_action_space")))
    else:
        settings["obs_type"] = "grayscale"
        env = AtariPreprocessing(
            gymnasium.make(spec, **settings),
            noop_max=0,
            frame_skip=skip,
            screen_size=options.screen_size,
            grayscale_newaxis=True,
        )
        if options.skips_again:
            env.frame_skip = options.frame_skip  # its constructor would refuse
    return StartEachLife(env, options.noop_max)


class _QuickRam(gymnasium.Wrapper[Any, Any, Any, Any]):
    """`AtariEnv.step` with fewer calls into the emulator, which saves 3% of a step."""

    def __init__(self, env: gymnasium.Env[Any, Any], frameskip: int, all_actions: bool) -> None:
        super().__init__(env)
        self._ale = ale = env.get_wrapper_attr("ale")
        actions = ale.getLegalActionSet() if all_actions else ale.getMinimalActionSet()
        self._frames = [[action] * frameskip for action in actions]

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        ale = self._ale
        reward = float(sum(map(ale.act, self._frames[action])))
        is_over = ale.game_over()
        terminated, truncated = is_over and ale.game_over(False), is_over and ale.game_truncated()
        return ale.getRAM(), reward, terminated, truncated, {"lives": ale.lives()}


class StartEachLife(gymnasium.Wrapper[Any, Any, Any, Any]):
    """Begin a game with a random wait, and every life with FIRE where the game has that action."""

    def __init__(self, env: gymnasium.Env[Any, Any], noop_max: int) -> None:
        super().__init__(env)
        game: Any = env.unwrapped
        self._ale, self._noop_max, self._lives = game.ale, noop_max, 0
        self._game, self._switched_on = game, game.ale.cloneState()
        self._is_sticky = game.ale.getFloat("repeat_action_probability") > 0
        fires = not game.continuous and game.get_action_meanings()[1:2] == ["FIRE"]
        self._start_actions = (1, 2) if fires and game.action_space.n > 2 else ()
        self._first_actions = self._start_actions or (() if game.continuous else (0,))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        if seed is not None:
            self._game.seed_game(seed)  # `reset(seed)` would also reload the ROM, which is slow
        self._forget_earlier_games()
        observation, info = self.env.reset(options=options)
        for _ in range(self.np_random.integers(self._noop_max + 1)):
            self._ale.act(Action.NOOP)
        for action in self._first_actions:
            observation, _, _, _, info = self.env.step(action)
        self._lives = self._ale.lives()
        return observation, info

    def _forget_earlier_games(self) -> None:
        """Make a game depend on `np_random` alone, so that it can be played again from there."""
        state = self._switched_on
        if self._is_sticky:
            for _ in range(_FRAMES_TO_UNSTICK):
                self._ale.act(Action.NOOP)
            state = _with_generator(state, self.np_random.integers(2**32, size=624))
        self._ale.restoreState(state)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if 0 < info["lives"] < self._lives:
            for start_action in self._start_actions:
                if not (terminated or truncated):
                    observation, extra, terminated, truncated, info = self.env.step(start_action)
                    reward = float(reward) + float(extra)
            info[LIFE_LOST] = True
        self._lives = info["lives"]
        return observation, reward, terminated, truncated, info


def _with_generator(state: ALEState, words: np.ndarray) -> ALEState:
    """`state`, with a Mersenne Twister for sticky actions. ALE seeds that only by loading the ROM.

    As in `ALEState::save`, a flag and the generator's text follow the console's own state.
    """
    console, text = state.serialize()[28:-12], " ".join(map(str, [*words, len(words)])).encode()
    return ALEState(state, console + struct.pack("<II", _SERIALIZED_TRUE, len(text)) + text)


class TrainingSignal(gymnasium.Wrapper[Any, Any, Any, Any]):
    """What the learner sees: rewards cut to their sign, and an episode per life."""

    def __init__(self, env: gymnasium.Env[Any, Any], options: AtariOptions) -> None:
        super().__init__(env)
        self._options = options
        self._game_in_progress: tuple[Any, dict[str, Any]] | None = None

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        in_progress, self._game_in_progress = self._game_in_progress, None
        if in_progress is not None and seed is None:
            return in_progress
        return self.env.reset(seed=seed, options=options)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if LIFE_LOST in info and self._options.terminal_on_life_loss:
            if not (terminated or truncated):
                self._game_in_progress = (observation, dict(info))
            terminated = True
        if self._options.clip_reward:
            reward = (float(reward) > 0) - (float(reward) < 0)
        return observation, reward, terminated, truncated, info
