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
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations
from torch import Tensor

from zoo.algos.baselines import outputs as stock
from zoo.errors import ZooError
from zoo.export.interface import Interface, interface_of
from zoo.policies.heads import Head
from zoo.policies.tracing import constant, likeliest_action
from zoo.spaces import Key, choice_sizes
from zoo.storage.atomic import atomic_write

INVALID = np.iinfo(np.int64).min


def export_onnx(agent: Any, path: str | Path, env: Any = None) -> None:
    """Write an agent, a model or a model file. Every input and output has a batch axis first.

    Inputs: `observation`; `action_masks` if the env has them; with a frame stack, `history`; for
    HiREPS, `weights` and `episode_start`; for an LSTM, `hidden` and `cell`.
    Outputs: `action`; `valid`; for our policies, `outputs`;
    and `next_<state>` to pass in at the next step. Parts of a Dict or Tuple are `<name>.<key>`.
    """
    with interface_of(agent, env) as interface:
        content = onnx_bytes(interface)
    with atomic_write(Path(path)) as file:
        file.write(content)


def onnx_bytes(interface: Interface) -> bytes:
    if not find_spec("onnxscript"):
        raise ZooError("ONNX export needs the extra: pip install 'forest-zoo[onnx]'")
    graph = _Graph(interface).eval()
    try:
        return _traced(graph.cpu())
    finally:
        graph.to(interface.model.device)


def _traced(graph: _Graph) -> bytes:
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
    def __init__(self, interface: Interface) -> None:
        super().__init__()
        self.policy: Any = interface.model.policy
        self._given, self._head = interface, Head(self.policy.action_space)
        self._is_ours = hasattr(self.policy, "trace")
        self._example_state = self.policy.example_state(2) if self._is_ours else {}
        if lstm := getattr(self.policy, "lstm_actor", None):
            shape = (2, lstm.num_layers, lstm.hidden_size)
            self._example_state = {name: np.zeros(shape, np.float32) for name in ("hidden", "cell")}
        self._stack_axes = {
            key: 1 if StackedObservations.compute_stacking(2, space)[0] else -1
            for key, space in interface.parts.items()
            if interface.n_frames > 1
        }

    def example_inputs(self) -> dict[str, Tensor]:
        inputs = {}
        for key, space in self._given.parts.items():
            observation = constant([space.sample() for _ in range(2)])
            inputs[_named("observation", key)] = observation
            if self._given.n_frames > 1:
                frame = self._normalized(key, observation, is_stack=False)
                inputs[_named("history", key)] = torch.stack(
                    [frame] * (self._given.n_frames - 1), 1
                )
        if self._given.is_masked:
            inputs["action_masks"] = torch.ones(2, self._head.n_logits, dtype=torch.bool)
        inputs |= {name: constant(each) for name, each in self._example_state.items()}
        self._input_names = list(inputs)
        return inputs

    def forward(self, inputs: list[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.named_outputs(dict(zip(self._input_names, inputs, strict=True))).values())

    def named_outputs(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        """A graph cannot raise. For bad input, `valid` is false and the action is no action."""
        seen, extra, masks = {}, {}, inputs.get("action_masks")
        checks = [] if masks is None else self._mask_checks(masks)
        for key, space in self._given.parts.items():
            observation = inputs[_named("observation", key)]
            checks += _value_checks(observation, space)
            seen[key] = self._normalized(key, observation, is_stack=False)
            if self._given.n_frames > 1:
                history = inputs[_named("history", key)]
                checks += _value_checks(history, space)
                frames = [*(history[:, age] for age in range(history.shape[1])), seen[key]]
                extra[_named("next_history", key)] = torch.stack(frames[1:], 1)
                seen[key] = self._normalized(key, torch.cat(frames, self._stack_axes[key]), True)
            if key in self._given.transposed:
                seen[key] = seen[key].permute(0, 3, 1, 2)
        observations = seen.get(None, seen)
        if self._is_ours:
            outputs, state = self.policy.trace(observations, inputs)
            actions = likeliest_action(self._head, outputs, masks)
            extra = {"outputs": outputs.float()} | extra
            extra |= {f"next_{name}": each for name, each in state.items()}
        elif masks is not None:
            actions = likeliest_action(self._head, stock.logits(self.policy, observations), masks)
        elif "hidden" in inputs:
            raw, extra["next_hidden"], extra["next_cell"] = stock.recurrent_step(
                self.policy, observations, inputs["hidden"], inputs["cell"]
            )
            actions = {None: self._stock_action(raw)}
        else:
            actions = {None: self._stock_action(self.policy._predict(observations, True))}
        first = next(iter(actions.values()))
        valid = torch.ones_like(first.reshape(first.shape[0], -1)[:, 0], dtype=torch.bool)
        for check in checks:
            valid = valid & (check.reshape(check.shape[0], -1).float().amin(1) > 0)
        results = {_named("action", key): _unless(valid, each) for key, each in actions.items()}
        if "outputs" in extra:
            extra["outputs"] = _unless(valid, extra["outputs"])
        return results | extra | {"valid": valid}

    def _mask_checks(self, masks: Tensor) -> list[Tensor]:
        groups = masks.float().split(np.diff(self._head.bounds).tolist(), 1)
        return [group.amax(1) > 0 for group in groups]

    def _normalized(self, key: Key, observation: Tensor, is_stack: bool) -> Tensor:
        moments, normalizer = self._given.moments(key), self._given.normalizer
        if not (normalizer and moments) or is_stack != self._given.normalizes_stacks:
            return observation
        epsilon, limit = normalizer["options"]["epsilon"], normalizer["options"]["clip_obs"]
        scaled = (observation.double() - constant(moments[0])) / constant(
            np.sqrt(moments[1] + epsilon)
        )
        return scaled.clamp(-limit, limit).float()

    def _stock_action(self, raw: Tensor) -> Tensor:
        """What SB3's `predict` does after the network."""
        space = self.policy.action_space
        actions = raw.reshape(-1, *space.shape)
        if self._head.n_logits:
            return actions.long()
        low, high = constant(space.low, torch.float32), constant(space.high, torch.float32)
        if self.policy.squash_output:
            return low + 0.5 * (actions + 1) * (high - low)
        return actions.maximum(low).minimum(high)


def _value_checks(values: Tensor, space: Any) -> list[Tensor]:
    if values.dtype.is_floating_point:
        return [values - values == 0]
    if not hasattr(space, "start"):
        return []
    counted = values.long() - constant(space.start, torch.int64)
    return [counted >= 0, counted < constant(choice_sizes(space).reshape(space.shape))]


def _unless(valid: Tensor, values: Tensor) -> Tensor:
    marker = constant(np.nan if values.dtype.is_floating_point else INVALID, values.dtype)
    return torch.where(valid.reshape(-1, *[1] * (values.dim() - 1)), values, marker)


def _named(name: str, key: Key) -> str:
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
