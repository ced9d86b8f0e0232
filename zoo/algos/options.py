"""An option is declared once, with its type, bounds, default and sentence:

    gamma: Annotated[Fraction, "Discount."] = 0.99

The constructor is made from those lines, and the config and the model file read its signature.
"""

import inspect
import math
import re
import textwrap
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, fields
from functools import cache, wraps
from typing import Annotated, Any, cast, dataclass_transform

import torch
from pydantic import AfterValidator, ConfigDict, Field, TypeAdapter, ValidationError
from stable_baselines3.common.utils import LinearSchedule

from zoo.errors import ZooError, unknown_name

Schedule = Callable[[float], float]


def _not_negative(value: float | Schedule | str) -> float | Schedule:
    if isinstance(value, str):
        raise ValueError("it should be a number, lin_X or a function")
    start = value(1.0) if callable(value) else value
    if not 0 <= start < math.inf:
        raise ValueError("it must be at least 0")
    return value


Count = Annotated[int, Field(ge=1)]
CountOrZero = Annotated[int, Field(ge=0)]
Fraction = Annotated[float, Field(ge=0, le=1)]
Share = Annotated[float, Field(gt=0, le=1)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
NonNegative = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Scheduled = Annotated[float | Schedule | str, AfterValidator(_not_negative)]  # or "lin_X"
Seed = Annotated[int, Field(ge=0, lt=2**32)]

# Options that several algorithms have, each with a default of its own.
Gamma = Annotated[Fraction, "Discount."]
EntCoef = Annotated[Scheduled, "Weight of the entropy bonus."]

# Other libraries' signatures give types but no ranges.
_RANGES_BY_NAME: dict[str, Any] = {
    **dict.fromkeys(["gamma", "gae_lambda", "tau"], Fraction),
    **dict.fromkeys(["n_steps", "batch_size", "n_epochs", "buffer_size"], Count),
    **dict.fromkeys(["learning_rate", "clip_range"], Scheduled),
    **dict.fromkeys(["vf_coef", "max_grad_norm"], NonNegative),
}
_NOT_OPTIONS = ("self", "policy", "env", "_init_setup_model")
_SCHEDULE_TEXT = re.compile(r"([a-z]+)_([-+]?[\d.]+(?:[eE][-+]?\d+)?)")


@dataclass_transform(kw_only_default=True, eq_default=False)
def with_options[Algorithm: type](algorithm: Algorithm) -> Algorithm:
    """Decorate a class: its annotated attributes, and its parents', become checked arguments."""
    made: Any = dataclass(algorithm, kw_only=True, eq=False, repr=False)
    made.__init__ = checked_options(made.__init__)
    lines = [inspect.cleandoc(made.__doc__), ""]
    for field in fields(made):
        notes = getattr(field.type, "__metadata__", ())
        sentence = next((note for note in reversed(notes) if isinstance(note, str)), "As in SB3.")
        lines.append(
            textwrap.fill(f":param {field.name}: {sentence}", 96, subsequent_indent="    ")
        )
    made.__doc__ = "\n".join(lines)
    return algorithm


def checked_options[Init: Callable[..., None]](init: Init) -> Init:
    """Decorate a written constructor: validate its arguments, and keep them in `self.options`."""
    signature = inspect.signature(init)

    @wraps(init)
    def checked(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind_partial(self, *args).arguments | kwargs
        passed_on = {name: given.pop(name) for name in _NOT_OPTIONS if name in given}
        options = _check(type(self), init, _defaults(init) | given)
        of_subclass = getattr(self, "options", {})
        self.options = of_subclass | {"policy": passed_on.get("policy")} | options
        init(**passed_on, **options)

    # With their bounds and sentences, the annotations would fill a screen of `help`.
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    vars(checked)["__signature__"] = inspect.Signature(bare)
    return cast(Init, checked)


def option_defaults(algorithm: type[Any]) -> dict[str, Any]:
    """Every option of an algorithm, with its default."""
    return _defaults(algorithm.__init__)


def accepted_options(algorithm: type[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Those of `options` that the constructor takes; a subclass may fix some of its parent's."""
    parameters = inspect.signature(algorithm.__init__).parameters
    takes_any = any(each.kind == each.VAR_KEYWORD for each in parameters.values())
    return {name: value for name, value in options.items() if takes_any or name in parameters}


def check_options(algorithm: type[Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options in the types that the constructor asks for, with `lin_X` made a schedule."""
    return _check(algorithm, inspect.unwrap(algorithm.__init__), options)


def unknown_option(algorithm: type[Any], kind: str, name: str, known: Iterable[str]) -> ZooError:
    if advice := getattr(algorithm, "instead_of", {}).get(name):
        return ZooError(f"{algorithm.__name__} has no {name}; use {advice}")
    return unknown_name(kind, name, known)


def check_device(name: Any) -> None:
    """SB3 would run on the CPU without a word."""
    try:
        device = torch.device("cpu" if name == "auto" else name)
    except (RuntimeError, TypeError) as error:
        raise ZooError(f"bad device {name!r}: {error}") from None
    if device.type in ("cuda", "mps", "xpu"):
        backend = getattr(torch, device.type)
        if (device.index or 0) >= (
            count := backend.device_count() if backend.is_available() else 0
        ):
            found = f"torch finds {count or 'no'} {device.type.upper()} device(s)"
            raise ZooError(f"cannot use the device {str(name)!r}: {found}")


def explain(error: ValidationError) -> str:
    """Pydantic's first complaint, as a clause."""
    message = error.errors()[0]["msg"].removeprefix("Value error, ").replace("Input ", "it ", 1)
    return message[0].lower() + message[1:]


def _defaults(init: Callable[..., None]) -> dict[str, Any]:
    return {
        name: parameter.default
        for name, parameter in inspect.signature(init).parameters.items()
        if name not in _NOT_OPTIONS and parameter.default is not parameter.empty
    }


@cache
def _annotations(init: Callable[..., None]) -> dict[str, Any]:
    parameters = inspect.signature(init).parameters
    is_stock = str(init.__module__).startswith(("stable_baselines3", "sb3_"))
    ranges = _RANGES_BY_NAME if is_stock else {}
    annotations = {}
    for name in _defaults(init):
        written = parameters[name].annotation
        is_usable = written is not inspect.Parameter.empty and not isinstance(written, str)
        annotations[name] = ranges.get(name, written if is_usable else Any)
        if name in ranges and parameters[name].default is None:
            annotations[name] |= None
    return annotations


@cache
def _adapter(init: Callable[..., None], name: str) -> TypeAdapter[Any]:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(_annotations(init)[name], config=config)


def _check(
    algorithm: type[Any], init: Callable[..., None], options: Mapping[str, Any]
) -> dict[str, Any]:
    annotations, checked = _annotations(init), {}
    for name, given in options.items():
        if name not in annotations:
            raise unknown_option(algorithm, "option", name, annotations)
        value = _parse_schedule(name, given) if "Callable" in str(annotations[name]) else given
        try:
            checked[name] = _adapter(init, name).validate_python(value)
        except ValidationError as error:
            raise ZooError(f"bad value {given!r} for {name}: {explain(error)}") from None
        if isinstance(value, bool) and not isinstance(checked[name], bool) and name != "verbose":
            raise ZooError(f"bad value {given!r} for {name}: it should be a number")
    check_device(checked.get("device", "auto"))
    return checked


def _parse_schedule(name: str, value: Any) -> Any:
    match = _SCHEDULE_TEXT.fullmatch(value) if isinstance(value, str) else None
    if not match:
        return value
    if match[1] != "lin" or match[2].count(".") > 1 or match[2] == ".":
        raise ZooError(f"unknown schedule {value!r} for {name}; did you mean 'lin_{match[2]}'?")
    return LinearSchedule(float(match[2]), 0.0, 1.0)
