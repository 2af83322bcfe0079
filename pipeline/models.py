"""From what a command calls MODEL to an export's folder."""

from pathlib import Path

from .run import find_run


def find_export(store: Path, reference: str) -> Path:
    """`reference` is an export's folder, or a run as `find_run` takes it."""
    folder = Path(reference)
    if any(folder.glob("saved_model.pb")) or any(folder.glob("[0-9]*/saved_model.pb")):
        return folder
    return find_run(store, reference).export
