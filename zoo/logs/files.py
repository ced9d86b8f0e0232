"""Which kind of logs a path holds."""

import csv
from pathlib import Path

import pandas as pd
import pyarrow

from zoo.errors import ZooError
from zoo.logs.minari_files import check_installed, minari_folder, read_minari, write_minari
from zoo.logs.steps import Logs, Names
from zoo.logs.tables import SUFFIXES, Spaces, read_table, write_table

_UNREADABLE = (
    ValueError,
    KeyError,
    OSError,
    csv.Error,
    pd.errors.ParserWarning,
    pyarrow.ArrowException,
)


def read_logs(source: str | Path, spaces: Spaces | None = None, known: Names | None = None) -> Logs:
    """A CSV or Parquet table, or a Minari dataset's folder or id. Nothing is downloaded.

    :param spaces: An env's observations and actions, which the logs must fit.
    """
    path = Path(source)
    try:
        if path.is_file() and path.suffix.lower() in SUFFIXES:
            return read_table(path, spaces, known or Names())
        if folder := minari_folder(source):
            return read_minari(folder, spaces, known or Names())
    except UnicodeDecodeError:
        raise ZooError(f"cannot read {source}: it is not UTF-8; save it as 'CSV UTF-8'") from None
    except (ZooError, *_UNREADABLE) as error:
        raise ZooError(f"cannot read {source}: {error}") from error
    if path.exists():
        raise ZooError(f"{source} is no {', '.join(SUFFIXES)} file and no Minari dataset")
    raise ZooError(f"cannot read {source}: no such file, and no local Minari dataset")


def check_writable(path: Path) -> None:
    if path.exists():
        raise ZooError(f"{path} exists, and logs are never written over")
    if path.suffix.lower() not in SUFFIXES:
        if path.suffix:
            raise ZooError(f"{path} should end in {', '.join(SUFFIXES)}, or name a Minari folder")
        check_installed()


def write_logs(logs: Logs, path: Path) -> None:
    """A table if the name ends as one does, and otherwise a Minari dataset."""
    check_writable(path)
    (write_table if path.suffix.lower() in SUFFIXES else write_minari)(logs, path)
