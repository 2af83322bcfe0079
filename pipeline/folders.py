"""Files and folders that appear whole or not at all."""

import json
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any


@contextmanager
def whole_folder(final: Path) -> Iterator[Path]:
    """Yield a hidden sibling of `final` that takes its place, old content and all, on success."""
    partial = _partial(final)
    partial.mkdir(parents=True)
    try:
        yield partial
        remove_folder(final)
        partial.rename(final)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


@contextmanager
def whole_file(final: Path) -> Iterator[Path]:
    partial = _partial(final)
    try:
        yield partial
        partial.replace(final)
    finally:
        partial.unlink(missing_ok=True)


def remove_folder(folder: Path) -> None:
    """Hides it first, so that half of it is never mistaken for the whole."""
    if folder.exists():
        shutil.rmtree(folder.rename(_partial(folder)), ignore_errors=True)


def remove_partials(folder: Path, name: str = "*") -> None:
    """What killed processes left in `folder`, of files that nothing is writing now."""
    for path in folder.glob(f".{name}.????????.partial*"):
        shutil.rmtree(path, ignore_errors=True) if path.is_dir() else path.unlink(missing_ok=True)


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def write_json(path: Path, content: Any) -> None:
    with whole_file(path) as partial:
        partial.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")


def _partial(final: Path) -> Path:
    return final.with_name(f".{final.name}.{uuid.uuid4().hex[:8]}.partial")
