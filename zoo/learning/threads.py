"""How many of torch's threads a network is worth."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import torch


@contextmanager
def threads_for(network: torch.nn.Module, most_weights: float = math.inf) -> Iterator[None]:
    """One thread for plain layers of up to `most_weights`: more would spin, and reorder sums."""
    n_threads = torch.get_num_threads()
    is_small = sum(each.numel() for each in network.parameters()) <= most_weights
    if is_small and not any(isinstance(layer, torch.nn.Conv2d) for layer in network.modules()):
        torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(n_threads)
