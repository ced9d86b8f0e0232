"""One limit on the cores that a process uses."""

import torch

from zoo.kernels import get_num_threads, set_num_threads


def use_threads(n_threads: int) -> None:
    """Limit torch, the tree engine and the default number of env processes.

    Below 1, the limit is the cores that this process may use.
    """
    if n_threads > 0:
        set_num_threads(n_threads)
        torch.set_num_threads(n_threads)
    elif torch.get_num_threads() > get_num_threads():
        torch.set_num_threads(get_num_threads())
