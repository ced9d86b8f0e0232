"""Any agent as one ONNX graph, from the env's observation to the likeliest action."""

import io
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations
from torch import Tensor

from zoo.errors import ZooError
from zoo.experiment.agents import Agent
from zoo.export import torch_twins as twins
from zoo.export.interface import is_transposed, raw_parts
from zoo.export.torch_twins import constant
from zoo.policies.forest_policy import ForestPolicy
from zoo.policies.linear_policy import GatedLinearPolicy, LinearPolicy
from zoo.policies.network_policy import NetworkPolicy
from zoo.storage.atomic import atomic_write


def export_onnx(agent: Agent, path: str | Path) -> None:
    """Every input and output has a batch axis first. A Dict's parts are `<name>.<key>`.

    Inputs: `observation`; with a frame stack, `history`; for HiREPS, `weights` and `episode_start`.
    Outputs: `action`; for our policies, `outputs`; and `next_<state>` to pass in at the next step.
    """
    if not find_spec("onnxscript"):
        raise ZooError("ONNX export needs the extra: pip install 'forest-zoo[onnx]'")
    graph = _Graph(agent).eval()
    try:
        content = _traced(graph.cpu())
    finally:
        graph.to(agent.model.device)
    with atomic_write(Path(path)) as file:
        file.write(content)


def _traced(graph: "_Graph") -> bytes:
    examples = graph.example_inputs()
    with torch.no_grad():
        output_names = list(graph.named_outputs(examples))
    batch = torch.export.Dim("batch")
    with _quietly():
        program = torch.onnx.export(
            graph,
            (list(examples.values()),),
            input_names=list(examples),
            output_names=output_names,
            dynamic_shapes=([{0: batch}] * len(examples),),
            dynamo=True,
            optimize=False,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for item in (
        model.graph,
        *model.graph.node,
        *model.graph.value_info,
        *model.graph.input,
        *model.graph.output,
    ):
        del item.metadata_props[:]  # stack traces, with this machine's paths
    return bytes(model.SerializeToString())


class _Graph(torch.nn.Module):
    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self.policy: Any = agent.model.policy
        self._spaces, self._n_frames = raw_parts(agent), agent.recipe.frame_stack or 1
        self._transposed = {key: is_transposed(agent, key) for key in self._spaces}
        self._moments, normalizer = dict[str | None, Any](), agent.model.get_vec_normalize_env()
        if normalizer and normalizer.norm_obs:
            moments: Any = normalizer.obs_rms
            self._moments = moments if isinstance(moments, dict) else {None: moments}
            self._epsilon, self._limit = normalizer.epsilon, normalizer.clip_obs
        self._stack_axes = {
            key: 1 if StackedObservations.compute_stacking(2, space)[0] else -1
            for key, space in self._spaces.items()
            if self._n_frames > 1
        }

    def example_inputs(self) -> dict[str, Tensor]:
        inputs = {}
        for key, space in self._spaces.items():
            observation = constant([space.sample() for _ in range(2)])
            inputs[_named("observation", key)] = observation
            if self._n_frames > 1:
                frames = [self._normalized(key, observation)] * (self._n_frames - 1)
                inputs[_named("history", key)] = torch.stack(frames, 1)
        if isinstance(self.policy, GatedLinearPolicy):
            inputs["weights"] = torch.zeros(2, self.policy.n_weights, dtype=torch.float64)
            inputs["episode_start"] = torch.ones(2, dtype=torch.bool)
        self._input_names = list(inputs)
        return inputs

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.named_outputs(dict(zip(self._input_names, inputs, strict=True))).values())

    def named_outputs(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        policy, seen, state = self.policy, {}, {}
        for key in self._spaces:
            seen[key] = self._normalized(key, inputs[_named("observation", key)])
            if self._n_frames > 1:
                history = inputs[_named("history", key)]
                frames = [*(history[:, age] for age in range(self._n_frames - 1)), seen[key]]
                state[_named("next_history", key)] = torch.stack(frames[1:], 1)
                seen[key] = torch.cat(frames, self._stack_axes[key])
            if self._transposed[key]:
                seen[key] = seen[key].permute(0, 3, 1, 2)

        if isinstance(policy, ForestPolicy):
            outputs = twins.forest_outputs(policy.forest, twins.feature_rows(policy.features, seen))
        elif isinstance(policy, LinearPolicy):
            x, weights = twins.linear_inputs(policy, seen), constant(policy.mean)
            if isinstance(policy, GatedLinearPolicy):
                is_first = inputs["episode_start"][:, None]
                weights = torch.where(is_first, twins.gated_weights(policy, x), inputs["weights"])
                state["next_weights"] = weights
            outputs = twins.linear_outputs(policy, x, weights)
        elif isinstance(policy, NetworkPolicy):
            outputs = policy(seen.get(None, seen))
        else:
            return {"action": self._stock_action(seen.get(None, seen))} | state
        return {
            "action": twins.likeliest_action(policy, outputs),
            "outputs": outputs.float(),
        } | state

    def _normalized(self, key: str | None, observation: Tensor) -> Tensor:
        if key not in self._moments:
            return observation
        moments = self._moments[key]
        scaled = (observation.double() - constant(moments.mean)) / constant(
            np.sqrt(moments.var + self._epsilon)
        )
        return scaled.clamp(-self._limit, self._limit).float()

    def _stock_action(self, observation: Any) -> Tensor:
        """What SB3's `predict` does after the network."""
        space = self.policy.action_space
        actions = self.policy._predict(observation, deterministic=True).reshape(-1, *space.shape)
        if not isinstance(space, spaces.Box):
            return actions.long()
        low, high = constant(space.low, torch.float32), constant(space.high, torch.float32)
        if self.policy.squash_output:
            return low + 0.5 * (actions + 1) * (high - low)
        return actions.maximum(low).minimum(high)


def _named(name: str, key: str | None) -> str:
    return name if key is None else f"{name}.{key}"


@contextmanager
def _quietly() -> Iterator[None]:
    """Distributions check their arguments' values, which cannot be traced."""
    distribution = torch.distributions.Distribution
    was_validating, logger = distribution._validate_args, logging.getLogger("torch.onnx")
    level = logger.level
    distribution.set_default_validate_args(False)
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), redirect_stdout(io.StringIO()):
            yield
    finally:
        distribution.set_default_validate_args(was_validating)
        logger.setLevel(level)
