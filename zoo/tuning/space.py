"""Search ranges, as hyperparameter files give them under `search`."""

import math
from collections.abc import Iterator, Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from optuna.distributions import (
    BaseDistribution,
    CategoricalDistribution,
    FloatDistribution,
    IntDistribution,
)
from pydantic import Field, FiniteFloat, ValidationError

from zoo.algos.options import explain
from zoo.config.entries import SEARCH, shipped_file
from zoo.config.files import plain, read_hyperparams
from zoo.config.resolving import RunConfig, config_from_entry
from zoo.envs.recipe import Record
from zoo.errors import ZooError

MAX_GRID_POINTS = 100_000


class _Range(Record):
    low: FiniteFloat
    high: FiniteFloat
    log: bool = False
    lin: bool = False  # a value X stands for the schedule `lin_X`
    points: Annotated[int, Field(ge=2, le=MAX_GRID_POINTS)] = 3  # for the grid sampler


def find_ranges(config: RunConfig, conf_file: str | Path | None) -> Any:
    """The entry's own `search`, else the file's, else that of the algorithm's shipped file."""
    if SEARCH in config.entry:
        return config.entry[SEARCH]
    for source in filter(None, (conf_file, shipped_file(config.algo))):
        if (source is conf_file or Path(source).is_file()) and SEARCH in (
            entries := read_hyperparams(source)
        ):
            return entries[SEARCH]
    raise ZooError(f"there are no search ranges for {config.algo}: add '{SEARCH}' to a file for -c")


class SearchSpace:
    """Each choice, and both ends of each range, must be a setting that `config` could have."""

    def __init__(self, ranges: Any, config: RunConfig) -> None:
        if not isinstance(ranges, Mapping) or not ranges:
            raise ZooError(f"'{SEARCH}' should map settings to lists of choices or to ranges")
        self._config, self._ranges = config, dict[str, _Range]()
        self.distributions: dict[str, BaseDistribution] = {}
        for name, given in ranges.items():
            try:
                self.distributions[name] = self._distribution(name, given)
            except ValidationError as error:
                where = ".".join(map(str, error.errors()[0]["loc"]))
                raise ZooError(f"bad search range for {name}: {where}: {explain(error)}") from None
            except ZooError as error:
                raise ZooError(f"bad search range for {name}: {error}") from None

    def settings(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Optuna's values as a hyperparameter file gives them."""
        settings = dict(params)
        for name in params.keys() & self._ranges.keys():
            limits, value = self._ranges[name], params[name]
            if isinstance(value, float):
                value = min(max(float(f"{value:.5g}"), limits.low), limits.high)
            settings[name] = f"lin_{value}" if limits.lin else value
        return settings

    def grid(self) -> Iterator[dict[str, Any]]:
        axes = [self._grid_values(name) for name in self.distributions]
        if math.prod(map(len, axes)) > MAX_GRID_POINTS:
            raise ZooError(f"the grid has more than {MAX_GRID_POINTS:,} points")
        return (dict(zip(self.distributions, point, strict=True)) for point in product(*axes))

    def _grid_values(self, name: str) -> list[Any]:
        distribution = self.distributions[name]
        if isinstance(distribution, CategoricalDistribution):
            return list(distribution.choices)
        limits = self._ranges[name]
        values = (np.geomspace if limits.log else np.linspace)(
            limits.low, limits.high, limits.points
        )
        is_whole = isinstance(distribution, IntDistribution)
        return np.unique(values.round().astype(int) if is_whole else values).tolist()

    def _distribution(self, name: str, given: Any) -> BaseDistribution:
        if name in ("n_timesteps", SEARCH):
            raise ZooError("trials are only comparable with one budget and one set of ranges")
        if isinstance(given, list | tuple) and given:
            # Optuna stores only scalars, and the config reads the rest back from text.
            choices = [
                repr(each) if isinstance(each, dict | list | tuple) else each
                for each in plain(given)
            ]
            for choice in choices:
                self._check(name, choice)
            return CategoricalDistribution(choices)
        if not isinstance(given, Mapping):
            raise ZooError(f"it should be a list of choices or {{low: , high: }}, not {given!r}")
        limits = self._ranges[name] = _Range.model_validate(given)
        if not limits.low < limits.high or (limits.log and limits.low <= 0):
            raise ZooError("low must be below high, and above 0 with log")
        self._check(name, limits.low)
        self._check(name, limits.high)
        try:
            self._check(name, min(limits.low + 0.5, (limits.low + limits.high) / 2))
        except ZooError:  # the setting takes whole numbers only
            return IntDistribution(int(limits.low), int(limits.high), log=limits.log)
        return FloatDistribution(limits.low, limits.high, log=limits.log)

    def _check(self, name: str, value: Any) -> None:
        config, setting = self._config, self.settings({name: value})
        config_from_entry(
            config.algo, config.recipe.env_id, config.entry | setting, 0, config.packages
        )
