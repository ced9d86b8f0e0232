"""Distilling an agent into a run of the algorithm `tree`."""

import json
import secrets
import sys
import time
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zoo.algos.options import check_options
from zoo.algos.registry import get_algorithm, name_of
from zoo.algos.tree import Tree
from zoo.config.files import write_entry, write_yaml
from zoo.config.resolving import recipe_entry
from zoo.display import Bar
from zoo.distilling.arena import Arena
from zoo.distilling.search import Search
from zoo.envs.building import make_env
from zoo.envs.masks import has_masks
from zoo.envs.recipe import EnvRecipe
from zoo.errors import ZooError
from zoo.experiment.agents import Agent, as_agent, run_info
from zoo.experiment.evaluation import (
    SELECTION_SEED,
    RandomPlay,
    Score,
    own_randomness,
    play_episodes,
)
from zoo.experiment.naming import names_of
from zoo.experiment.runs import Run, new_run
from zoo.figures import score_by_size
from zoo.kernels import one_blas_thread
from zoo.policies.encodings import Picture
from zoo.policies.rule_writing import RuleWriter
from zoo.storage.atomic import write_text
from zoo.trees.rules import Node, count_leaves

SIZES = (2, 4, 8, 16, 32)
ENOUGH = 0.95  # of the teacher's lead over random play
_EPISODES_PER_SEARCH = 900  # a sure choice takes episodes, however long they are


class _Budget(NamedTuple):
    least_steps: int = 500_000  # that the search for one size plays
    most_steps: int = 850_000
    n_envs: int = 64
    n_episodes: int = 100  # of a score


_BUDGETS = {
    "atari": _Budget(150_000, 150_000, 16, 20),
    "atari_ram": _Budget(300_000, 300_000, 20, 20),
    "mujoco": _Budget(200_000, 200_000, 25, 50),
}


@dataclass(frozen=True)
class Distilled:
    """The scores are of fresh episodes, which played no part in any choice."""

    run: Run
    model: Any
    rules: str
    n_leaves: int
    tree: Score
    teacher: Score
    random: Score
    by_size: dict[int, Score]  # on the episodes that chose the size

    @property
    def kept_share(self) -> float:
        """Of the teacher's lead over random play. NaN if it has none."""
        lead = self.teacher.mean - self.random.mean
        return (self.tree.mean - self.random.mean) / lead if lead > 0 else float("nan")

    def __repr__(self) -> str:
        return f"<Distilled in {self.run.folder}: {self.n_leaves} leaves, {self.tree}>"

    def __str__(self) -> str:
        leaves = f"{self.n_leaves} {'leaf' if self.n_leaves == 1 else 'leaves'}"
        lines = [
            self.rules,
            "",
            f"On {self.tree.n_episodes} fresh episodes:",
            f"  {'the tree, ' + leaves:22}{self.tree}",
            f"  {'its teacher':22}{self.teacher}",
            f"  {'random play':22}{self.random}",
        ]
        if np.isnan(self.kept_share):
            return "\n".join([*lines, "The teacher is no better than random play."])
        lines.append(
            f"The tree keeps {self.kept_share:.0%} of the teacher's lead over random play."
        )
        if self.by_size and self.kept_share < ENOUGH:
            best = max(self.by_size, key=lambda size: self.by_size[size].mean)
            lines.append(
                f"No small tree is good enough: this is the best, and it is below {ENOUGH:.0%}."
                if best == self.n_leaves
                else f"It passed {ENOUGH:.0%} on other episodes; --max-leaves {best} may be safer."
            )
        return "\n".join(lines)


def distill(
    teacher: Any,
    env: Any = None,
    *,
    max_leaves: int | None = None,
    max_terms: int | None = None,
    n_timesteps: int | None = None,
    n_episodes: int | None = None,
    seed: int | None = None,
    log_folder: str | Path = "logs",
    verbose: int = 1,
    entry: dict[str, Any] | None = None,
) -> Distilled:
    """Make one small tree that plays like an agent, a model or a model file.

    :param env: An id or a recipe; by default the teacher's own.
    :param max_leaves: None tries a range, and keeps the smallest tree that keeps 95% of the
        teacher's lead over random play.
    :param max_terms: In a test, which has three at most, or in the formula of a Box action.
    :param n_timesteps: The steps that the search for one size may play.
    :param n_episodes: That give a reported score.
    :param entry: What the run's `config.yml` begins as; by default the teacher's env settings.
    """
    seed, started = secrets.randbelow(2**31) if seed is None else seed, time.time()
    options = check_options(Tree, {"max_leaves": max_leaves, "max_terms": max_terms, "seed": seed})
    with ExitStack() as stack:
        agent = stack.enter_context(as_agent(teacher, env))
        if agent.recipe is None:
            raise ZooError("distilling needs many envs: pass a registered id or an EnvRecipe")
        recipe = agent.recipe
        budget = _BUDGETS.get(recipe.family or "", _Budget())
        if n_timesteps is not None:
            budget = budget._replace(least_steps=n_timesteps, most_steps=n_timesteps)
        if n_episodes is not None:
            budget = budget._replace(n_episodes=n_episodes)
        if budget.least_steps < 1 or budget.n_episodes < 2:
            raise ZooError("distilling needs at least 1 step, and 2 episodes for an interval")
        agent = stack.enter_context(as_agent(agent, recipe, budget.n_envs))
        if has_masks(agent.env) and not agent.model.takes_masks:
            raise ZooError(f"{name_of(type(agent.model))} ignores this env's action masks")
        student = _student(agent, options, stack)
        Path(log_folder).mkdir(parents=True, exist_ok=True)
        stack.enter_context(one_blas_thread())
        by_size = _search(agent, student, budget, verbose)
        aimless: Any = RandomPlay(agent.env.action_space)
        own, top, bottom = (
            Score.of(each.play(budget.n_episodes, seed))
            for each in (student, agent, replace(agent, model=aimless))
        )
        policy: Any = student.model.policy
        names = names_of(policy, student)
        assert names
        rules = "\n".join(RuleWriter(policy, *names).lines())
        with new_run(Path(log_folder), "tree", recipe.env_id) as run:
            found = Distilled(
                run, student.model, rules, count_leaves(policy.tree), own, top, bottom, by_size
            )
            _write_run(found, student, entry, name_of(type(agent.model)), time.time() - started)
    student.model.env = None  # it is closed
    if verbose:
        print(found, f"Saving to {run.final_model}", sep="\n", flush=True)
    return found


def _student(teacher: Agent, options: dict[str, Any], stack: ExitStack) -> Agent:
    """A tree with no tests yet. It sees the env's own units, whatever the teacher does."""
    assert teacher.recipe
    recipe = teacher.recipe.model_copy(update={"normalize": None})
    env = teacher.env
    if teacher.recipe.normalize:
        env = stack.enter_context(closing(make_env(recipe, env.num_envs, training=False)))
    kwargs: dict[str, Any] = {"n_frames": recipe.frame_stack or 1, "ranks_actions": has_masks(env)}
    features: Any = getattr(teacher.model.policy, "features", None)
    is_forest = getattr(teacher.model.policy, "source_form", None)
    if is_forest:
        pictures = [key for key, x in features.parts.items() if isinstance(x.encoding, Picture)]
        kwargs |= {"n_frames": features.n_frames, "images": True if None in pictures else pictures}
    model = get_algorithm("tree")("MlpPolicy", env, policy_kwargs=kwargs, **options)
    model.was_masked = kwargs["ranks_actions"]
    if is_forest:
        model.policy.features.load_state_dict(features.state_dict())
    model.run_info = run_info(recipe, True, teacher.feature_names)
    return Agent(model, model.env, recipe, True, teacher.feature_names)


def _search(teacher: Agent, student: Agent, budget: _Budget, verbose: int) -> dict[int, Score]:
    """Give the student its tree. Returns each size's score, if there was a choice."""
    model: Any = student.model

    def score(player: Any, agent: Agent) -> Score:
        return Score.of(
            play_episodes(player, agent.env, SELECTION_SEED, agent.deterministic, budget.n_episodes)
        )

    def tell(line: str) -> None:
        if verbose:
            Bar.write(line)
            sys.stdout.flush()

    sizes = [model.max_leaves] if model.max_leaves else SIZES
    trees, scores = dict[int, Node](), dict[int, Score]()
    shown = None if verbose else True  # a bar needs a terminal
    bar = Bar(unit=" steps", unit_scale=True, disable=shown, file=sys.stdout)
    with bar, own_randomness(teacher.model, model.seed):
        arena = Arena(teacher.model, teacher.env, model.policy, teacher.deterministic, bar.update)
        search = Search(arena, budget.least_steps, model.max_terms, model.seed)
        wanted = int(_EPISODES_PER_SEARCH * search.episode_steps)
        n_steps = min(max(wanted, budget.least_steps), budget.most_steps)
        bar.total = arena.n_steps + n_steps * len(sizes)
        if model.max_leaves:
            model.policy.tree = search.best_tree(sizes[0], n_steps, tell)
            model.num_timesteps = arena.n_steps
            return {}
        top, bottom = score(teacher.model, teacher), score(RandomPlay(model.action_space), teacher)
        needed, passed = bottom.mean + ENOUGH * (top.mean - bottom.mean), list[int]()
        for size in sizes:
            # Larger trees than a good one only complete the picture.
            allowed = n_steps // 4 if passed else n_steps
            model.policy.tree = tree = search.best_tree(size, allowed, tell)
            found, size = score(model, student), count_leaves(tree)
            if size not in scores or found.mean > scores[size].mean:
                trees[size], scores[size] = tree, found
            passed += [size] * (found.mean >= needed)
            tell(f"{size} leaves score {found}")
    chosen = min(passed) if passed else max(scores, key=lambda size: scores[size].mean)
    model.policy.tree, model.num_timesteps = trees[chosen], arena.n_steps
    return dict(sorted(scores.items()))


def _write_run(
    found: Distilled, student: Agent, entry: dict[str, Any] | None, teacher: str, seconds: float
) -> None:
    run, model, recipe = found.run, found.model, student.recipe
    assert isinstance(recipe, EnvRecipe)
    model.save(run.final_model)
    entry = entry or {"policy": "MlpPolicy", "n_timesteps": model.num_timesteps} | recipe_entry(
        recipe
    )
    sizes = {name: getattr(model, name) for name in ("max_leaves", "max_terms")}
    write_entry(
        run.settings / "config.yml", recipe.env_id, entry | {k: x for k, x in sizes.items() if x}
    )
    arguments = {"algo": "tree", "env": recipe.env_id, "seed": model.seed, "teacher": teacher}
    write_yaml(run.settings / "args.yml", arguments)
    write_text(run.folder / "tree.txt", f"{found}\n")
    figures = {name: asdict(getattr(found, name)) for name in ("tree", "teacher", "random")}
    by_size = {size: asdict(score) for size, score in found.by_size.items()}
    write_text(run.folder / "distilled.json", json.dumps(figures | {"by_size": by_size}, indent=1))
    write_text(run.fresh_scores, json.dumps({"scores": found.tree.scores, "job": None}))
    if found.by_size:
        levels = {"teacher": found.teacher.mean, "random play": found.random.mean}
        levels["95% of the lead"] = found.random.mean + ENOUGH * (
            found.teacher.mean - found.random.mean
        )
        points = {size: (x.mean, x.low, x.high) for size, x in found.by_size.items()}
        score_by_size(run.folder / "sizes.png", recipe.env_id, points, levels, found.n_leaves)
    run.write_status(state="finished", timesteps=model.num_timesteps, seconds=seconds)
