"""A CSV or Parquet file as columns of numbers or of text, with errors that name the cell."""

import csv
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from pyarrow import parquet

from zoo.errors import ZooError
from zoo.logs.steps import MAX_CELLS, check_size

_TRUTH = {"true": "1", "false": "0"}
_LONGEST_HEADER = 1 << 20


class Cells:
    """`names` are the columns' as written, by their lower case. Rows count as a spreadsheet's."""

    def __init__(self, path: Path) -> None:
        self._has_decimal_commas = False
        header, frame = _parquet(path) if path.suffix.lower() == ".parquet" else self._csv(path)
        frame.columns = [name.strip().casefold() for name in header]
        for name, count in Counter(frame.columns).items():
            if name and count > 1:
                raise ZooError(f"two columns are called {name!r}")
        self.names = {name.strip().casefold(): name.strip() for name in header if name.strip()}
        is_filled = frame.notna().any(axis=1)
        self._frame = frame if is_filled.all() else frame[is_filled]
        if not len(self):
            raise ZooError("it has no rows")

    def __len__(self) -> int:
        return len(self._frame)

    def error(self, row: int, name: str, problem: str) -> ZooError:
        return ZooError(f"row {self._frame.index[row]}, column {self.names[name]!r}: {problem}")

    def keep_rows(self, rows: np.ndarray) -> None:
        self._frame = self._frame.iloc[rows]

    def labels(self, name: str) -> pd.Series:
        """Text without its case or the spaces around it."""
        text = self._frame[name].astype("str").str.strip().str.casefold().str.normalize("NFC")
        if (is_empty := text.isna() | (text == "")).any():
            raise self.error(int(is_empty.argmax()), name, "it is empty")
        return text

    def is_text(self, name: str) -> bool:
        """Most of it is no number. A few words among numbers are mistakes."""
        column = self._frame[name]
        return not pd.api.types.is_numeric_dtype(column) and self._parsed(name).isna().mean() > 0.5

    def numbers(self, name: str) -> np.ndarray:
        column = self._frame[name]
        parsed = column if pd.api.types.is_numeric_dtype(column) else self._parsed(name)
        values = parsed.to_numpy(float, na_value=np.nan)
        if (is_bad := ~np.isfinite(values)).any():
            cell = column.iloc[row := int(is_bad.argmax())]
            problem = "it is empty" if pd.isna(cell) else f"{str(cell)[:40]!r} is no finite number"
            raise self.error(row, name, problem)
        return np.asarray(values)

    def _parsed(self, name: str) -> pd.Series:
        text = self.labels(name).replace(_TRUTH)
        if self._has_decimal_commas:
            if (has_point := text.str.fullmatch(r"[-+]?\d+\.[\d.,]*")).any():
                problem = "it has a point, where other numbers have a decimal comma"
                raise self.error(int(has_point.argmax()), name, problem)
            text = text.str.replace(",", ".")
        return pd.to_numeric(text, errors="coerce")

    def _csv(self, path: Path) -> tuple[list[str], pd.DataFrame]:
        with path.open(encoding="utf-8-sig", newline="") as file:
            lines = enumerate(iter(lambda: file.readline(_LONGEST_HEADER), ""), 1)
            number, line = next((each for each in lines if each[1].strip(" \r\n,;\t")), (0, ""))
            separator, sample = max(",;\t", key=line.count), file.read(_LONGEST_HEADER)
        header = next(csv.reader([line], delimiter=separator))
        check_size(0, len(header))
        self._has_decimal_commas = separator != "," and any(
            pd.Series(sample.replace("\n", separator).split(separator)).str.fullmatch(
                r'"?[-+]?\d+,\d+(?:[eE][-+]?\d+)?"?\r?'
            )
        )
        # Mixed types in a column are dealt with later; a row that is too long is an error.
        with warnings.catch_warnings(action="ignore", category=pd.errors.DtypeWarning):
            warnings.simplefilter("error", pd.errors.ParserWarning)
            frame = pd.read_csv(
                path,
                sep=separator,
                decimal="," if self._has_decimal_commas else ".",
                encoding="utf-8-sig",
                skiprows=number,
                names=range(len(header)),
                index_col=False,
                nrows=MAX_CELLS // max(1, len(header)) + 1,
                skip_blank_lines=False,
                skipinitialspace=True,
                keep_default_na=False,
                na_values=[""],
            )
        check_size(*frame.shape)
        frame.index += number + 1
        return header, frame


def _parquet(path: Path) -> tuple[list[str], pd.DataFrame]:
    metadata = parquet.read_metadata(path)
    check_size(metadata.num_rows, metadata.num_columns)
    table = parquet.read_table(path)
    frame = table.to_pandas(ignore_metadata=True, split_blocks=True, self_destruct=True)
    frame = frame.drop(columns=[name for name in frame if name.startswith("__index_level_")])
    frame.index += 1
    return list(frame.columns), frame
