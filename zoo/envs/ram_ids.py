"""The `-ram` Atari ids, which ale-py no longer registers."""

import ale_py
import gymnasium

ATARI_ENTRY_POINT = "ale_py.env:AtariEnv"


def register_ram_ids() -> None:
    """Give every ALE game its RAM ids, with the settings that they used to have."""
    gymnasium.register_envs(ale_py)
    for spec in list(gymnasium.registry.values()):
        if spec.namespace != "ALE" or "-ram" in spec.name:
            continue
        game = spec.kwargs["game"]
        _register(f"ALE/{spec.name}-ram-v5", game, 4, 0.25)
        skips = {
            "": (2, 5),
            "Deterministic": 3 if game == "space_invaders" else 4,
            "NoFrameskip": 1,
        }
        for variant, frameskip in skips.items():
            _register(f"{spec.name}-ram{variant}-v0", game, frameskip, 0.25)
            _register(f"{spec.name}-ram{variant}-v4", game, frameskip, 0.0)


def _register(env_id: str, game: str, frameskip: object, stickiness: float) -> None:
    kwargs = {
        "game": game,
        "obs_type": "ram",
        "frameskip": frameskip,
        "repeat_action_probability": stickiness,
        "full_action_space": False,
        "max_num_frames_per_episode": 108_000,
    }
    # `gymnasium.register` scans the whole registry on each call, which adds up over 700 ids.
    spec = gymnasium.envs.registration.EnvSpec(env_id, ATARI_ENTRY_POINT, kwargs=kwargs)
    gymnasium.registry.setdefault(env_id, spec)
