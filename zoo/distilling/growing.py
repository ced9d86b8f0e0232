"""Fitting a small tree to lessons: best-first growth, and refits that alternate between nodes."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from zoo.distilling.leaves import Judge
from zoo.distilling.lessons import Lessons
from zoo.distilling.numbers import Dials
from zoo.distilling.splits import Splitter
from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import Branch, Leaf, Node, count_leaves, nodes_of

_FEWEST_ROWS = 12
_OFFERED_ROWS, _STEERED_ROWS = 1200, 6000


class _Offer(NamedTuple):
    gain: float
    branch: Branch | None


@dataclass
class Grower:
    judge: Judge
    splitter: Splitter
    rng: np.random.Generator

    def fit(self, n_leaves: int, start: Node | None = None, n_tries: int = 0) -> Node:
        """A tree of at most `n_leaves`: a new one, or `start` refitted and grown.

        :param n_tries: At cutting a branch off and growing again, which mends greedy choices.
        """
        rows = np.arange(len(self.judge.x))
        tree = self._filled(start, rows, n_leaves)
        for _ in range(n_tries):
            other = self._filled(_cut_at_random(tree, self.rng), rows, n_leaves)
            tree = min(tree, other, key=lambda each: self.judge.losses(each, rows).sum())
        return tree

    def _filled(self, start: Node | None, rows: np.ndarray, n_leaves: int) -> Node:
        tree = self.refit(start, rows) if start else self.judge.fit(rows)
        while (size := count_leaves(tree)) < n_leaves:
            tree = self._grown(tree, rows, min(n_leaves, 2 * size))
            is_stuck, tree = count_leaves(tree) == size, self.refit(tree, rows)
            if is_stuck or count_leaves(tree) <= size:
                break
        return tree if start else self.refit(tree, rows)

    def refit(self, node: Node, rows: np.ndarray) -> Node:
        """Each row knows its loss down either side, so a node's best test is a plain search
        (Carreira-Perpinan and Tavallali 2018). A branch that one side never reaches goes.
        """
        if isinstance(node, Leaf):
            return self.judge.fit(rows)
        node = self._steered(node, rows[:_STEERED_ROWS])
        low, high = self._sides(node, rows)
        if min(len(low), len(high)) < _FEWEST_ROWS:
            return self.refit(node.low if len(low) > len(high) else node.high, rows)
        node = replace(node, low=self.refit(node.low, low), high=self.refit(node.high, high))
        return node.low if node.low == node.high else node

    def _steered(self, branch: Branch, rows: np.ndarray) -> Branch:
        gains = self.judge.losses(branch.low, rows) - self.judge.losses(branch.high, rows)
        test, favours_high = self.splitter.steering(rows, gains)
        if test is None:
            return branch
        is_high = test(self.judge.x, rows) > 0
        if gains[is_high == favours_high].sum() <= gains[branch.test(self.judge.x, rows) > 0].sum():
            return branch
        return Branch(test, *((branch.low, branch.high)[:: 1 if favours_high else -1]))

    def _grown(self, tree: Node, rows: np.ndarray, n_leaves: int) -> Node:
        offers = {id(leaf): self._offer(leaf, own) for leaf, own in self._leaves(tree, rows)}
        while count_leaves(tree) < n_leaves:
            leaves = self._leaves(tree, rows)
            for leaf, own in leaves:
                if id(leaf) not in offers:
                    offers[id(leaf)] = self._offer(leaf, own)
            leaf = max(leaves, key=lambda each: offers[id(each[0])].gain)[0]
            if (branch := offers.pop(id(leaf)).branch) is None:
                break
            tree = with_node(tree, leaf, branch)
        return tree

    def _offer(self, leaf: Leaf, every_row: np.ndarray) -> _Offer:
        """The best split of a leaf: a first guess, and then its test and its leaves in turn."""
        rows, best = every_row[:_OFFERED_ROWS], _Offer(0, None)
        wishes, before = self.judge.wishes(leaf, rows), self.judge.losses(leaf, rows).mean()
        guesses = [wishes]
        if self.judge.policy.head.n_means:  # a formula may need another slope, and not an offset
            for feature in self.rng.integers(self.judge.x.shape[1], size=2):
                values = self.judge.x[rows, feature]
                guesses.append(wishes * np.sign(values - np.median(values))[:, None])
        else:
            guesses.append(wishes * (self.rng.random(wishes.shape[1]) < 0.5))
        for guess in guesses if len(rows) >= 2 * _FEWEST_ROWS and before else ():
            if (test := self.splitter.parting(rows, guess)) is None:
                continue
            branch = Branch(test, leaf, leaf)
            for turn in range(3 if self.judge.policy.head.n_means else 2):
                branch = self._steered(branch, rows) if turn else branch
                if min(map(len, sides := self._sides(branch, rows))) < _FEWEST_ROWS:
                    break
                branch = Branch(branch.test, *map(self.judge.fit, sides))
                gain = len(every_row) * (before - self.judge.losses(branch, rows).mean())
                best = _Offer(gain, branch) if gain > best.gain else best
        return best

    def _leaves(self, node: Node, rows: np.ndarray) -> list[tuple[Leaf, np.ndarray]]:
        if isinstance(node, Leaf):
            return [(node, rows)]
        low, high = self._sides(node, rows)
        return self._leaves(node.low, low) + self._leaves(node.high, high)

    def _sides(self, branch: Branch, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        is_high = branch.test(self.judge.x, rows) > 0
        return rows[~is_high], rows[is_high]


def with_node(tree: Node, old: Node, new: Node) -> Node:
    if tree is old or isinstance(tree, Leaf):
        return new if tree is old else tree
    return Branch(tree.test, with_node(tree.low, old, new), with_node(tree.high, old, new))


def _cut_at_random(tree: Node, rng: np.random.Generator) -> Node:
    """With one branch replaced by one of its sides, which makes room for another."""
    branches = [node for node in nodes_of(tree) if isinstance(node, Branch)]
    if not branches:
        return tree
    branch = branches[rng.integers(len(branches))]
    return with_node(
        tree, branch, max(branch.low, branch.high, key=lambda x: count_leaves(x) + rng.random())
    )


def sketch(
    policy: TreePolicy,
    lessons: Lessons,
    n_leaves: int,
    hints: np.ndarray,
    max_terms: int | None = None,
) -> Node:
    """One tree that imitates the lessons, with no play to choose it."""
    rng = np.random.default_rng(0)
    judge = Judge(policy, lessons.take(rng.permutation(len(lessons.x))), 1, max_terms or 3)
    tree = Grower(judge, Splitter(judge, hints, rng), rng).fit(n_leaves, n_tries=4)
    return Dials(policy, tree, lessons.x).turned()
