"""The errors that users are meant to read."""

import difflib
from collections.abc import Iterable


class ZooError(ValueError):
    """Bad input. The message names the cause in one line; the command line prints only that."""


class NonFiniteError(ZooError):
    """A NaN or an infinity reached a learner."""


class JobError(ZooError):
    """A run in a worker failed. The message may hold that run's traceback."""


def unknown_name(kind: str, name: object, known: Iterable[str]) -> ZooError:
    """The error for a name that is not in `known`, with the nearest one that is."""
    by_lower_case = {choice.lower(): choice for choice in sorted(known)}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower_case, n=1, cutoff=0.0)
    hint = f"; did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""
    if 1 < len(by_lower_case) <= 16:
        hint += f" (choices: {', '.join(by_lower_case.values())})"
    return ZooError(f"unknown {kind} {name!r}{hint}")
