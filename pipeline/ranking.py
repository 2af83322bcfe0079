"""Runs side by side, ranked only against those that their figures can be compared with."""

from typing import Any

from .config import flatten
from .folders import read_json
from .run import Run

# Never a test figure: that would no longer be held out once runs were chosen by it.
CRITERION = "validation_nll"
FIGURES = {
    CRITERION: ("validation NLL", "{:.2f}"),
    "test_nll": ("test NLL", "{:.2f}"),
    "active_units": ("active", "{:.0f}"),
    "steps": ("steps", "{:,.0f}"),
}


def ranked(runs: list[Run]) -> dict[str, Any]:
    groups: dict[tuple[str, str], dict[str, Any]] = {}
    unranked = []
    for run in runs:
        entry: dict[str, Any] = {"run_id": run.id, "name": run.name}
        if not run.is_readable:
            unranked.append(entry | {"status": f"format version {run.record['format_version']}"})
            continue
        results = run.results
        entry |= {"status": run.status, "metrics": run.metrics}
        entry["settings"] = flatten(run.record["settings"])
        if "evaluate" not in results:
            unranked.append(entry | {"failure": run.record.get("failure")})
            continue
        ingested, config = results["ingest"], read_json(run.folder / "config.json")
        about = {
            "data": config["data"]["source"],
            "seed": config["seed"],
            "fingerprint": ingested["fingerprint"],
            "likelihood": config["model"]["likelihood"],
        }
        key = (ingested["fingerprint"], ingested["units"])
        groups.setdefault(key, about | {"runs": []})["runs"].append(entry)
    for group in groups.values():
        best_first = sorted(group["runs"], key=lambda entry: entry["metrics"][CRITERION])
        group["runs"] = [{"rank": rank} | entry for rank, entry in enumerate(best_first, 1)]
    return {"ranked_by": CRITERION, "groups": list(groups.values()), "unranked": unranked}


def as_text(ranking: dict[str, Any]) -> str:
    parts = [_group_text(group) for group in ranking["groups"]]
    if len(parts) > 1:
        parts.append("Figures from different tables cannot be compared.")
    if unranked := ranking["unranked"]:
        rows = [
            [_short(entry), entry["name"], entry["status"], (entry.get("failure") or "")[:70]]
            for entry in unranked
        ]
        parts.append(f"Not evaluated\n{_table([['run', 'name', 'status', ''], *rows])}")
    return "\n\n".join(parts) or "There are no runs yet; start one with `vae-tf train`."


def _group_text(group: dict[str, Any]) -> str:
    entries = group["runs"]
    given = {key for entry in entries for key in entry["settings"]} - {"name", "data.source"}
    differing = [
        key for key in sorted(given) if len({str(e["settings"].get(key)) for e in entries}) > 1
    ]
    rows = [["", "run", "name", "status", *(title for title, _ in FIGURES.values()), "settings"]]
    for entry in entries:
        figures = [form.format(entry["metrics"][name]) for name, (_, form) in FIGURES.items()]
        own = {key: entry["settings"][key] for key in differing if key in entry["settings"]}
        rows.append(
            [
                str(entry["rank"]),
                _short(entry),
                entry["name"],
                entry["status"],
                *figures,
                listed(own),
            ]
        )
    title = "{data}, {likelihood} likelihood, split by seed {seed} (data {fingerprint:.8})"
    return f"{title.format(**group)}\n{_table(rows)}"


def listed(settings: dict[str, Any]) -> str:
    return " ".join(
        f"{key}={value:.4g}" if isinstance(value, float) else f"{key}={value}"
        for key, value in settings.items()
    )


def _short(entry: dict[str, Any]) -> str:
    return entry["run_id"][:8]


def _table(rows: list[list[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(["", *map(str.ljust, row, widths)]).rstrip() for row in rows)
