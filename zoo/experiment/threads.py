"""One limit on the cores that a process uses."""

import torch

from zoo.kernels import set_num_threads


def use_threads(n_threads: int) -> None:
    """Limit torch, the tree engine and the default number of env processes. Below 1, do nothing."""
    if n_threads > 0:
        torch.set_num_threads(n_threads)
        set_num_threads(n_threads)
