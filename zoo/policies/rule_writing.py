"""A small tree as nested `if`s: for a reader here, and for a compiler in `zoo.export`.

Every number is written in full, so what is written is what plays.
"""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from zoo.policies.tree_policy import TreePolicy
from zoo.trees.rules import Branch, Formula, Leaf, Node

_INDENT = "    "


def number(value: float) -> str:
    return repr(float(value) + 0.0).removesuffix(".0")


def formula_text(
    formula: Formula, name_of: Callable[[int], str], spell: Callable[[float], str] = number
) -> str:
    text = ""
    for feature, weight in zip(formula.features, formula.weights, strict=True):
        factor = "" if abs(weight) == 1 else f"{spell(abs(weight))} * "
        text += f" {'-' if weight < 0 else '+'} {factor}{name_of(feature)}"
    if formula.constant or not text:
        text += f" {'-' if formula.constant < 0 else '+'} {spell(abs(formula.constant))}"
    return text[3:] if text[1] == "+" else f"-{text[3:]}"


class RuleWriter:
    """Writes plain rules. A language overrides how it spells things.

    :param action_names: One for each output.
    """

    opening, next_test, otherwise, closing = "if {}:", "elif {}:", "else:", ""

    def __init__(
        self, policy: TreePolicy, feature_names: Sequence[str], action_names: Sequence[str]
    ) -> None:
        self.policy, self.feature_names, self.action_names = policy, feature_names, action_names

    def lines(self, node: Node | None = None) -> Iterator[str]:
        node, form = node or self.policy.tree, self.opening
        if isinstance(node, Leaf):
            yield from self.leaf(node)
            return
        while isinstance(node, Branch):
            is_high = self._begins_high(node)
            yield form.format(self.condition(node.test, is_high))
            yield from (_INDENT + line for line in self.lines(node.high if is_high else node.low))
            node, form = node.low if is_high else node.high, self.next_test
        yield self.otherwise
        yield from (_INDENT + line for line in self.leaf(node))
        if self.closing:
            yield self.closing

    def _begins_high(self, branch: Branch) -> bool:
        """With a leaf first, the other side goes on at the same depth. Else avoid `not in`."""
        if type(branch.low) is not type(branch.high):
            return isinstance(branch.high, Leaf)
        category = self.category_of(branch.test)
        return category is None or 2 * len(branch.test.features) <= len(category[0])

    def condition(self, test: Formula, is_high: bool = True) -> str:
        if (category := self.category_of(test)) is None:
            terms = self.formula(test._replace(constant=0))
            return f"{terms} {'>' if is_high else '<='} {self.number(-test.constant)}"
        flags, values = category
        inside = np.isin(flags, test.features)
        if 2 * inside.sum() > len(flags):
            inside, is_high = ~inside, not is_high
        return self.membership(int(flags[0]), values[inside].tolist(), is_high)

    def category_of(self, test: Formula) -> tuple[np.ndarray, np.ndarray] | None:
        """Its flags and their values, if the test asks whether a category is in a set."""
        for flags, values in self.policy.features.categories.values():
            if set(test.weights) == {1} and test.constant == -0.5 and {*test.features} <= {*flags}:
                return flags, values
        return None

    def formula(self, formula: Formula) -> str:
        return formula_text(formula, self.feature, self.number)

    def rankings(self, leaf: Leaf) -> Iterator[list[int]]:
        """For each choice, the outputs of its options from the best down."""
        bounds, scores = self.policy.head.bounds, [each.constant for each in leaf.outputs]
        for first, stop in zip(bounds[:-1].tolist(), bounds[1:].tolist(), strict=True):
            order = sorted(range(first, stop), key=lambda output: -scores[output])
            yield order if self.policy.ranks_actions else order[:1]

    def number(self, value: float) -> str:
        return number(value)

    def feature(self, index: int) -> str:
        return self.feature_names[index]

    def membership(self, first_flag: int, values: list[int], is_in: bool) -> str:
        name = self.feature_names[first_flag].rpartition("==")[0]
        if len(values) == 1:
            return f"{name} {'==' if is_in else '!='} {values[0]}"
        return f"{name} {'in' if is_in else 'not in'} {{{', '.join(map(str, values))}}}"

    def leaf(self, leaf: Leaf) -> Iterator[str]:
        for order in self.rankings(leaf):
            names = ", ".join(self.action_names[output] for output in order)
            yield names if len(order) == 1 else f"the first legal of: {names}"
        for output in range(self.policy.head.n_logits, len(leaf.outputs)):
            yield f"{self.action_names[output]} = {self.formula(leaf.outputs[output])}"
