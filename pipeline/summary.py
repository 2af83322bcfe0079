"""A data set's description as text."""

from typing import Any

MOST_LINES = 60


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
