"""An algorithm's constructor is the only list of its options. This module reads and enforces it."""

import inspect
import math
import re
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Annotated, Any, TypeVar, cast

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

# Other libraries' signatures give types but no ranges.
_RANGES_BY_NAME: dict[str, Any] = {
    **dict.fromkeys(["gamma", "gae_lambda", "tau"], Fraction),
    **dict.fromkeys(["n_steps", "batch_size", "n_epochs", "buffer_size"], Count),
    **dict.fromkeys(["learning_rate", "clip_range"], Scheduled),
    **dict.fromkeys(["vf_coef", "max_grad_norm"], NonNegative),
}
_NOT_OPTIONS = ("self", "policy", "env", "_init_setup_model")
_SCHEDULE_TEXT = re.compile(r"([a-z]+)_([-+]?[\d.]+(?:[eE][-+]?\d+)?)")

Init = TypeVar("Init", bound=Callable[..., None])


def checked_options(init: Init) -> Init:
    """Decorate a constructor: validate its arguments, and keep them in `self.options`."""
    signature = inspect.signature(init)

    @wraps(init)
    def checked(self: Any, *args: Any, **kwargs: Any) -> None:
        given = signature.bind_partial(self, *args).arguments | kwargs
        passed_on = {name: given.pop(name) for name in _NOT_OPTIONS if name in given}
        options = _check(init, _defaults(init) | given)
        of_subclass = getattr(self, "options", {})
        self.options = of_subclass | {"policy": passed_on.get("policy")} | options
        init(**passed_on, **options)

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
    return _check(inspect.unwrap(algorithm.__init__), options)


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
    ranges = _RANGES_BY_NAME if init.__module__.startswith(("stable_baselines3", "sb3_")) else {}
    annotations = {}
    for name in _defaults(init):
        written = parameters[name].annotation
        is_usable = written is not inspect.Parameter.empty and not isinstance(written, str)
        annotations[name] = ranges.get(name, written if is_usable else Any)
    return annotations


@cache
def _adapter(init: Callable[..., None], name: str) -> TypeAdapter[Any]:
    config = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)
    return TypeAdapter(_annotations(init)[name], config=config)


def _check(init: Callable[..., None], options: Mapping[str, Any]) -> dict[str, Any]:
    annotations, checked = _annotations(init), {}
    for name, given in options.items():
        if name not in annotations:
            raise unknown_name("option", name, annotations)
        value = _parse_schedule(name, given) if "Callable" in str(annotations[name]) else given
        try:
            checked[name] = _adapter(init, name).validate_python(value)
        except ValidationError as error:
            raise ZooError(f"bad value {given!r} for {name}: {explain(error)}") from None
        if isinstance(value, bool) and not isinstance(checked[name], bool) and name != "verbose":
            raise ZooError(f"bad value {given!r} for {name}: it should be a number")
    return checked


def _parse_schedule(name: str, value: Any) -> Any:
    match = _SCHEDULE_TEXT.fullmatch(value) if isinstance(value, str) else None
    if not match:
        return value
    if match[1] != "lin" or match[2].count(".") > 1 or match[2] == ".":
        raise ZooError(f"unknown schedule {value!r} for {name}; did you mean 'lin_{match[2]}'?")
    return LinearSchedule(float(match[2]), 0.0, 1.0)
