"""A data set's description as text."""

from typing import Any

import pandas as pd

from vae_tf.schema import Column, cells

MOST_LINES = 60
_MOST_VALUES = 3


def column_facts(column: Column) -> dict[str, Any]:
    if column.marginal is not None:
        ends = [column.marginal.lows[0], column.marginal.highs[-1]]
        values = "about " + " to ".join(_short(ends, column))
    else:
        values = ", ".join(_short(list(column.categories[:_MOST_VALUES]), column))
        if len(column.categories) > _MOST_VALUES:
            values += f" and {len(column.categories) - _MOST_VALUES:,} more"
        if column.categories and sum(column.shares) < 1 - 1e-9:
            values += "; rare values pooled"
    facts = column.model_dump(include={"name", "kind", "missing_rate"})
    return {**facts, "values": values}


def _short(values: list, column: Column) -> list[str]:
    if column.kind == "date":
        return cells.spell(pd.Series(values), column).tolist()
    if column.numeric:
        decimals = column.marginal.decimals if column.marginal else None
        if decimals is None:
            return [f"{value:.6g}" for value in values]
        return [f"{round(value, min(max(decimals, 0), 12)):.12g}" for value in values]
    return [value if len(value) < 25 else value[:22] + "..." for value in values]


def summarise(description: dict[str, Any]) -> str:
    rows = description["rows"]
    if description["type"] == "images":
        height, width, channels = description["shape"]
        colour = "colour" if channels == 3 else "two-tone" if description["two_tone"] else "grey"
        content = f"{colour} images of {height} x {width} pixels"
    else:
        content = f"rows, {len(description['columns']):,} modelled columns"
    given = " (as given)" if description["test_given"] else ""
    lines = [
        f"{description['source']}: {sum(rows.values()):,} {content}",
        f"Splits, {description['split_by']}: "
        + ", ".join(f"{count:,} {split}" for split, count in rows.items())
        + given,
    ]
    if label := description["label"]:
        classes = f", {label['classes']:,} classes" if label["classes"] else ""
        lines.append(f"Label: {label['name']}{classes}")
    left_out = description.get("left_out", {})
    sections = {
        "Columns": _column_lines(description.get("columns", [])),
        "Left out": [f"{name}: {reason}" for name, reason in left_out.items()],
        "Skipped files": description["skipped"],
        "Guessed": description["guessed"],
        "Notes": description["notes"],
    }
    for title, entries in sections.items():
        if entries:
            lines += ["", f"{title}:", *(f"  {entry}" for entry in entries[:MOST_LINES])]
        if len(entries) > MOST_LINES:
            lines.append(f"  and {len(entries) - MOST_LINES:,} more; --json lists them all")
    return "\n".join(lines)


def _column_lines(columns: list[dict[str, Any]]) -> list[str]:
    width = min(40, max((len(column["name"]) for column in columns[:MOST_LINES]), default=0))
    lines = []
    for column in columns:
        gaps = f"{column['missing_rate']:.1%} missing" if column["missing_rate"] else ""
        line = f"{column['name']:<{width}}  {column['kind']:<11}  {gaps:>14}  {column['values']}"
        lines.append(line.rstrip())
    return lines
