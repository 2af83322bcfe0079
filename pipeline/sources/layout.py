"""Where the table starts in a grid of cells, and whether its first row holds names."""

import itertools
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from vae_tf.errors import InputError
from vae_tf.schema import Table, text

from .base import Request, check_width

HEAD_ROWS = 300
MAX_TITLE_ROWS = 30
# Numbers, amounts, dates and times in any usual spelling.
_FIGURE = re.compile(r"[-+$€£¥]*[.,]?\d[\d.,:/ TZ+-]*(e[-+]?\d+)?%?", re.IGNORECASE)
_DECIMAL = re.compile(r"-?\d+\.\d+")
_GAPS = frozenset(text.MISSING + text.MISSING_NUMBER)

Row = Sequence[str]


@dataclass(frozen=True)
class Layout:
    # How many rows of the grid come before the data, titles and header included.
    start: int
    # One for each cell of a data row.
    names: list[str]
    # Positions that have neither a name nor, as far as was looked, a value.
    unused: frozenset[int]


def find_layout(grid: Sequence[Row], name: str, request: Request) -> Layout:
    """From the first rows of a file or sheet. An empty line is a row without cells."""
    config, findings = request.config, request.findings
    skip = config.skip_rows or 0
    rows = {
        number: [cell.strip() for cell in row]
        for number, row in enumerate(grid)
        if number >= skip and any(cell.strip() for cell in row)
    }
    if not rows:
        raise InputError(f"{name} holds no data.")
    # Reversed, so that a tie goes to the data and not to a title.
    width = Counter(len(row) for row in reversed(rows.values())).most_common(1)[0][0]
    check_width(width, name)
    first = min(rows)
    if config.skip_rows is None:
        first = _first_row(rows, width, request)
        if titles := sum(number < first for number in rows):
            findings.guess(f"{name}: {titles} title row(s) above the table", f"skip_rows={first}")
    top, body = rows[first], [row for number, row in rows.items() if number > first]
    has_header = config.header
    if has_header is None:
        has_header = _is_header(top, body, request)
        if not has_header:
            findings.guess(f"{name}: no header row", "header, data.column_names")
    used = {position for row in body for position, cell in enumerate(row) if cell}
    header = list(top) if has_header else []
    if has_header and len(header) == width - 1 and width - 1 in used:
        header.insert(0, "")  # R writes no name above the row names.
    if any(header[width:]):
        raise InputError(
            f"{name}: the header has {len(header)} names, but most rows have {width} cells. Check "
            "that the file is complete, or set data.separator or data.skip_rows."
        )
    if config.column_names and (not has_header or request.expected is None):
        if len(config.column_names) != width:
            raise InputError(
                f"data.column_names has {len(config.column_names)} names, but {name} has {width} "
                "columns. Give one name for each."
            )
        header = list(config.column_names)
    unnamed = {position for position in range(width) if not any(header[position : position + 1])}
    # An empty column of a file without a header may be one that the model needs.
    unused = unnamed - used if has_header else set()
    names = text.column_names((header + [""] * width)[:width])
    return Layout(first + 1 if has_header else first, names, frozenset(unused))


def _first_row(rows: dict[int, list[str]], width: int, request: Request) -> int:
    """The header if a full one is near the top; otherwise the first row of the right width."""
    grid = list(rows.values())
    filled = [sum(map(bool, row)) for row in grid]
    used = len({position for row in grid[1:] for position, cell in enumerate(row[:width]) if cell})
    for index, number in enumerate(list(rows)[:MAX_TITLE_ROWS]):
        row, below = grid[index], grid[index + 1 :]
        # One name may be absent, above a row index.
        if filled[index] < max(used - 1, used // 2 + 1) or any(row[width:]):
            continue
        if len(row) < width and below and len(below[0]) < width:
            continue
        is_outdone = below and filled[index] < filled[index + 1] and row[0]
        if is_outdone and _words_above_figures(below[0], below[1:]):
            continue
        if _is_header(row, below, request) and (index == 0 or not _holds_data(grid[:index], width)):
            return number
        break
    fitting = [n for n, row in rows.items() if len(row) == width or len(row) == width - 1 > 1]
    # A spreadsheet pads a title with empty cells to the table's width.
    untitled = (n for n in fitting if used < 3 or any(rows[n][1:]) or _FIGURE.fullmatch(rows[n][0]))
    return next(untitled, fitting[0])


def _holds_data(rows: Sequence[Row], width: int) -> bool:
    """Whether these are rows of a sparse table and not titles."""
    return any(
        len(row) == width and not row[0] and any(map(_FIGURE.fullmatch, row)) for row in rows
    )


def _is_header(top: Row, body: Sequence[Row], request: Request) -> bool:
    if isinstance(request.expected, Table):
        names = [column.name for column in request.expected.columns]
        if 2 * len(text.match_names(names, top)) > min(len(names), len(top)):
            return True
        if all(re.fullmatch(r"column\d+", name) for name in names):
            return False
    counting = [str(number) for number in range(len(top))]
    if len(top) > 2 and list(top) in (counting, ["", *counting[:-1]]):
        return True  # pandas writes these for a frame without names.
    columns = _columns(top, body)
    words = [(cell, cells) for cell, cells in columns if not _are_figures(cells)]
    repeating = [(cell, cells) for cell, cells in words if 4 * len(set(cells)) <= len(cells)]
    # One stray word in a first row of data must not make a header of it.
    like_data = sum(cell in cells for cell, cells in repeating) + _measurements(top)
    like_names = _words_above_figures(top, body)
    if like_names or like_data:
        return like_names >= like_data
    if not any(_FIGURE.fullmatch(cell) for cell in top):
        return not set(top) <= _GAPS
    # Figures can be names too, such as years or wavelengths, which then rise from left to right.
    figures = [cell for cell in top if _FIGURE.fullmatch(cell)]
    return bool(repeating) or (bool(words) and _is_series(figures) and len(figures) > 2)


def _measurements(row: Row) -> int:
    """How many decimals it has, unless they are in order, as names such as wavelengths are."""
    decimals = [float(cell) for cell in row if _DECIMAL.fullmatch(cell)]
    return 0 if sorted(decimals) in (decimals, decimals[::-1]) else len(decimals)


def _is_series(figures: Sequence[str]) -> bool:
    if not all(figure.isdecimal() for figure in figures):
        return False
    steps = {int(after) - int(before) for before, after in itertools.pairwise(figures)}
    return len(steps) == 1 and min(steps) > 0


def _words_above_figures(top: Row, body: Sequence[Row]) -> int:
    return sum(
        cell not in _GAPS and not _FIGURE.fullmatch(cell) and _are_figures(cells)
        for cell, cells in _columns(top, body)
    )


def _columns(top: Row, body: Sequence[Row]) -> list[tuple[str, list[str]]]:
    """Each cell of the top row with the filled cells below it, where there are any."""
    below = [
        [row[position] for row in body if position < len(row) and row[position] not in _GAPS]
        for position in range(len(top))
    ]
    return [(cell, cells) for cell, cells in zip(top, below, strict=True) if cells]


def _are_figures(cells: Sequence[str]) -> bool:
    return sum(bool(_FIGURE.fullmatch(cell)) for cell in cells) >= 0.9 * len(cells)
