"""The model card."""

import shlex
import textwrap
from collections.abc import Sequence
from typing import Any

from huggingface_hub import EvalResult, ModelCard, ModelCardData

from zoo.display import spread_text
from zoo.experiment.runs import env_name
from zoo.reports.tables import markdown_text


def model_card(
    repo_id: str,
    algo: str,
    env_id: str,
    results: dict[str, Any],
    settings: str,
    pictures: Sequence[str],
    packages: Sequence[str],
) -> ModelCard:
    score = spread_text(results["mean_reward"], results["std_reward"])
    evaluation = EvalResult(
        task_type="reinforcement-learning",
        task_name="reinforcement-learning",
        dataset_type=env_id,
        dataset_name=env_id,
        metric_type="mean_reward",
        metric_name="mean_reward",
        metric_value=score,
        verified=False,
    )
    data = ModelCardData(
        library_name="forest-zoo",
        pipeline_tag="reinforcement-learning",
        tags=[env_id, "deep-reinforcement-learning", "reinforcement-learning", "forest-zoo"],
        model_name=algo,
        eval_results=[evaluation],
    )
    organization, name = repo_id.split("/")
    agent = ["--algo", algo, "--env", env_id, *(["--gym-packages", *packages] if packages else [])]
    config = f"logs/{algo}/{env_name(env_id)}_1/{env_name(env_id)}/config.yml"
    play = "greedy" if results["is_deterministic"] else "sampled"
    seeds = results["episode_seeds"]
    sections = [
        f"# {markdown_text(algo)} playing {markdown_text(env_id)}",
        f"Trained with Forest Zoo for {results['n_timesteps']:,} steps. It scores **{score}** over "
        f"{len(seeds)} fresh episodes of {play} play, from seeds {seeds[0]} to {seeds[-1]}.",
        *(f"![Learning curve]({picture})" for picture in pictures),
        "## Play it",
        "With Forest Zoo installed:",
        _code(
            shlex.join(
                ["zoo", "load_from_hub", *agent, "-orga", organization, "-name", name, "-f", "logs"]
            ),
            shlex.join(["zoo", "enjoy", *agent, "-f", "logs"]),
        ),
        "## Train it again",
        "With the settings that the first command saved (it prints the folder):",
        _code(shlex.join(["zoo", "train", *agent, "-c", config])),
        "## Settings",
        _code(settings),
    ]
    return ModelCard(f"---\n{data.to_yaml()}\n---\n\n" + "\n\n".join(sections) + "\n")


def _code(*lines: str) -> str:
    """Indented, since no text can end that kind of block early."""
    return textwrap.indent("\n".join(lines).rstrip(), "    ")
