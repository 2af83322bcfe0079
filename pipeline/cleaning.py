"""Removing runs, and the cached data that no run uses."""

import re
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from vae_tf.errors import InputError

from .folders import remove_folder, remove_partials
from .records import Recorded
from .run import Run
from .sweep import Sweep

FINGERPRINT = re.compile("[0-9a-f]{16}")


def clean(store: Path, named: list[Recorded], unfinished: bool, dry_run: bool) -> dict[str, Any]:
    """A named run that must stay is an error, and then nothing at all is removed."""
    runs, sweeps = Run.all(store), Sweep.all(store)
    for work in (*runs, *sweeps):
        # There is no telling what data a newer format refers to.
        work.check_format()
    chosen = {work.id: work for work in named}
    chosen |= {run.id: run for run in runs if run.record.get("sweep") in chosen}
    if unfinished:
        chosen |= {run.id: run for run in runs if run.status in ("failed", "interrupted")}
    with ExitStack() as locks:
        for work in chosen.values():
            locks.enter_context(work.locked())
            _check_unregistered(work)
        artifacts = [folder for work in chosen.values() for folder in _artifacts(work)]
        # Listed afresh, as a run may have started while MLflow was asked.
        staying = [work for work in (*Run.all(store), *Sweep.all(store)) if work.id not in chosen]
        cached = _unused_data(store, staying) + sorted(store.glob("downloads/[!.]*"))
        folders = [*artifacts, *(work.folder for work in chosen.values()), *cached]
        size = sum(path.lstat().st_size for folder in folders for path in folder.rglob("*"))
        if not dry_run:
            _remove(list(chosen.values()), folders)
            _remove_broken_ingests(store / "data")
    return {
        "runs": [{"run_id": work.id, "name": work.name} for work in chosen.values()],
        "cached": [str(folder) for folder in cached],
        "bytes": size,
        "dry_run": dry_run,
    }


def _unused_data(store: Path, staying: list[Any]) -> list[Path]:
    # Which data a run needs is not known until it has been ingested.
    if any(work.is_new and work.is_busy for work in staying):
        return []
    runs = [work for work in staying if isinstance(work, Run) and not work.is_new]
    used = {run.result("ingest")["fingerprint"] for run in runs}
    cached = (path for path in store.glob("data/*") if FINGERPRINT.fullmatch(path.name))
    return sorted(path for path in cached if path.name not in used)


def _remove_broken_ingests(cache: Path) -> None:
    for fingerprint in {path.name.split(".")[1] for path in cache.glob(".*.partial")}:
        # `ingest` holds this lock while it writes.
        with suppress(Timeout), FileLock(cache / f".{fingerprint}.lock", blocking=False):
            remove_partials(cache, fingerprint)


def _check_unregistered(work: Recorded) -> None:
    if work.is_new:
        return
    from .tracking.upkeep import registered_versions

    if versions := registered_versions(work):
        raise InputError(
            f"run {work.name} is registered as {', '.join(versions)}, so nothing was removed; "
            "delete that version in the MLflow UI first"
        )


def _artifacts(work: Recorded) -> list[Path]:
    if work.is_new:
        return []
    from .tracking.upkeep import artifact_folders

    return artifact_folders(work)


def _remove(chosen: list[Recorded], folders: list[Path]) -> None:
    for work in chosen:
        if not work.is_new:
            from .tracking.upkeep import delete

            delete(work)
    for folder in folders:
        remove_folder(folder)
