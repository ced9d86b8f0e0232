"""A small tree that imitates a forest on given states. It has never played."""

import numpy as np

from zoo.distilling.growing import sketch
from zoo.distilling.lessons import Lessons, gaps_of
from zoo.kernels import one_blas_thread
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.heads import Masks
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.columns import favourite_pairs
from zoo.trees.rules import Node


def sketch_of(
    forest: ForestPolicy,
    student: TreePolicy,
    x: np.ndarray,
    outputs: np.ndarray,
    masks: Masks,
    n_leaves: int,
    max_terms: int | None = None,
) -> Node:
    """`x` are the student's features of the states, and `outputs` the forest's."""
    head = forest.head
    chances = head.probabilities(outputs, masks) if head.n_logits else outputs[:, :0]
    legal = np.ones(chances.shape, bool) if masks is None else masks
    numbers = head.means(outputs).clip(-1, 1).astype(float)
    lessons = Lessons(x.astype(float), gaps_of(chances, head.bounds), legal, numbers)
    pairs = favourite_pairs(forest.forest.columns)
    hints = pairs if forest.features.names == student.features.names else pairs[:0]
    with one_blas_thread():
        return sketch(student, lessons, n_leaves, hints, max_terms)
