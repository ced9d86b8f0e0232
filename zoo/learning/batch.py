"""Experience as named columns, each of shape (n_steps, n_envs, ...)."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

type Columns = dict[str, np.ndarray]


@dataclass(frozen=True)
class Batch:
    """Collecting gives these columns, and a transform may add any other:

    | `features` | The observation, as the policy's `features` gives it |
    | `masks` | Which actions were legal, if the env says |
    | `outputs`, `actions`, `log_probs` | The policy's, the head's sample, and its probability |
    | `rewards`, `terminated`, `truncated` | What came of it |

    Columns that describe a state are also known of the successors that are not steps themselves.
    """

    steps: Columns
    last: Columns  # (n_envs, ...): where the envs are now
    timed_out: Columns  # a row for each truncated step, in order: its true successor

    def __len__(self) -> int:
        return len(self["rewards"])

    def __getitem__(self, name: str) -> np.ndarray:
        return self.steps[name]

    @property
    def n_rows(self) -> int:
        return self["rewards"].size

    @property
    def ended(self) -> np.ndarray:
        return np.asarray(self["terminated"] | self["truncated"])

    @property
    def masks(self) -> np.ndarray | None:
        return self.rows("masks") if "masks" in self.steps else None

    def rows(self, name: str) -> np.ndarray:
        """A view of a column with the step and env axes merged."""
        return rows(self[name])

    def with_columns(self, **columns: np.ndarray) -> Self:
        return replace(self, steps=self.steps | columns)

    def every_state(self, name: str = "features") -> np.ndarray:
        """A state's column as rows: the steps', then those of `last` and of `timed_out`."""
        return np.concatenate([self.rows(name), self.last[name], self.timed_out[name]])

    def with_every_state(self, name: str, values: np.ndarray) -> Self:
        steps, last, timed_out = self._split(values)
        return type(self)(
            self.steps | {name: steps}, self.last | {name: last}, self.timed_out | {name: timed_out}
        )

    def with_successors(self, of_every_state: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Split something known of `every_state` into each step's, and its true successor's."""
        steps, last, timed_out = self._split(of_every_state)
        successors = np.concatenate([steps[1:], last[None]])
        successors[self["truncated"]] = timed_out
        return steps, successors

    def after(self, earlier: Self | None, n_steps: int) -> Self:
        """This batch, preceded by as much of `earlier` (which is used up) as makes `n_steps`."""
        if earlier is None or len(self) >= n_steps or earlier.steps.keys() != self.steps.keys():
            return self
        dropped = max(0, len(earlier) + len(self) - n_steps)
        time_outs_dropped = int(earlier["truncated"][:dropped].sum())
        steps = {name: _slide(earlier[name], dropped, new) for name, new in self.steps.items()}
        timed_out = {
            name: _slide(earlier.timed_out[name], time_outs_dropped, new)
            for name, new in self.timed_out.items()
        }
        return type(self)(steps, self.last, timed_out)

    def _split(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        shape, n_rows = self["rewards"].shape, self.n_rows
        steps = values[:n_rows].reshape(*shape, *values.shape[1:])
        return steps, values[n_rows : n_rows + shape[1]], values[n_rows + shape[1] :]


def rows(steps: np.ndarray) -> np.ndarray:
    return steps.reshape(-1, *steps.shape[2:])


def _slide(window: np.ndarray, n_dropped: int, new: np.ndarray) -> np.ndarray:
    """`window[n_dropped:]`, then `new`: in place if that fits, as fresh memory is slow to touch."""
    if n_dropped != len(new):
        return np.concatenate([window[n_dropped:], new])
    flat = window.reshape(-1)
    flat[: flat.size - new.size] = flat[new.size :]
    flat[flat.size - new.size :] = new.reshape(-1)
    return flat.reshape(window.shape)
