"""Rows as CSV and as Markdown, in which text stays text."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from zoo.storage.atomic import write_text

Rows = Sequence[Mapping[str, Any]]


def write_csv(path: Path, rows: Rows) -> None:
    lines = [list(rows[0]), *(row.values() for row in rows)] if rows else []
    text = io.StringIO()
    csv.writer(text).writerows(map(_csv_cell, line) for line in lines)
    write_text(path, text.getvalue())


def markdown_table(rows: Rows) -> str:
    """Padded, so that it also reads well in a terminal."""
    lines = [list(map(_markdown_cell, line)) for line in (rows[0], *(row.values() for row in rows))]
    widths = [max(3, *map(len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    return "".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |\n" for line in lines
    )


def markdown_text(text: str) -> str:
    """One line with no markup. An underscore inside a word is none."""
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(text.split()))


def _is_missing(value: Any) -> bool:
    return value is None or (isinstance(value, float) and math.isnan(value))


def _csv_cell(value: Any) -> Any:
    if isinstance(value, str) and value.lstrip(" ").startswith(("=", "+", "-", "@", "\t", "\r")):
        return f"'{value}"  # or a spreadsheet would run it
    return "" if _is_missing(value) else value


def _markdown_cell(value: Any) -> str:
    if _is_missing(value):
        return ""
    if isinstance(value, float):
        return f"{value:,.1f}" if abs(value) >= 10 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else markdown_text(str(value))
