"""From what the user typed to the files it means and the reader for them."""

import glob
import hashlib
import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd

from vae_tf.errors import InputError
from vae_tf.parallel import in_parallel
from vae_tf.schema import cells

from . import arrays, image_files, tables, tfds
from .array_files import LazyArray
from .base import Parts, Request, Source, reading_as

MNIST_5K = "mnist-5k"
_HASHED_BYTES = 4 * 2**20
_CATALOGUE_NAME = re.compile(r"[a-z][a-z0-9_]*(/[\w.-]+)?(:[\d.*]+)?")
# In a folder, these are more often notes than data.
_VAGUE_EXTENSIONS = (".txt", ".json", ".dat")
_SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}

File = TypeVar("File", str, Path)


@dataclass(frozen=True)
class Located:
    name: str
    open: Callable[[Request], Parts]
    # A hash of the content, and of the file names where they matter.
    digest: Callable[[], str]
    # What is no part of the content, and so is not cached with it.
    notes: tuple[str, ...] = ()


def locate(source: str) -> Located:
    path = Path(source).expanduser()
    if source == MNIST_5K and not path.exists():
        return _from_files(source, [arrays.mnist_5k_file()], arrays.open_mnist_5k)
    if path.is_file():
        if not path.stat().st_size:
            raise InputError(f"{source} is empty.")
        return _from_paths(source, path.parent, [str(path)])
    if source and path.is_dir():
        return _from_paths(source, path, list(_walk(path)))
    if matches := sorted(glob.glob(str(path), recursive=True)):  # noqa: PTH207
        files = [match for match in matches if Path(match).is_file()]
        root = Path(os.path.commonpath([Path(match).parent for match in matches]))
        return _from_paths(source, root, files)
    is_path = path.suffix[1:].isalpha() or (len(path.parts) > 1 and path.parent.is_dir())
    if _CATALOGUE_NAME.fullmatch(source) and not is_path:
        return Located(source, partial(tfds.open_catalogue, source), partial(tfds.digest, source))
    raise InputError(f"There is no file or folder {source!r}. Check the path.")


def in_memory(data: np.ndarray | pd.DataFrame) -> Located:
    hashed = hashlib.sha256()
    if isinstance(data, pd.DataFrame) or (data := np.asarray(data)).dtype == object:
        if not isinstance(data, pd.DataFrame):
            data = pd.DataFrame(data.reshape(len(data), -1)).add_prefix("x")
        source = tables.open_frame("The DataFrame", data)

        def digest_frame() -> str:
            for block in source.blocks():
                hashed.update(str(block.cells.schema).encode())
                for column in block.cells.to_pandas().items():
                    hashed.update(pd.util.hash_pandas_object(column[1], index=False).to_numpy())
            return hashed.hexdigest()

        return Located("DataFrame", lambda request: (source, None), digest_frame)
    array = LazyArray.of("The array", data)

    def digest_array() -> str:
        hashed.update(f"{array.dtype} {array.shape}".encode())
        for chunk in array.chunks(1024) if array.shape else ():
            hashed.update(chunk.tobytes())
        return hashed.hexdigest()

    return Located("array", lambda request: (arrays.open_array(array, request), None), digest_array)


def _walk(folder: Path) -> Iterator[str]:
    """Files in name order, without hidden ones and the leavings of Office, macOS and Spark."""
    visited = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        # A link back to a folder above would never end.
        if (real := Path(parent).resolve()) in visited:
            folders.clear()
            continue
        visited.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith((".", "__MACOSX")))
        visible = (name for name in sorted(files) if not name.startswith((".", "~$", "_SUCCESS")))
        yield from (f"{parent}{os.sep}{name}" for name in visible)


def _from_paths(name: str, root: Path, paths: list[str]) -> Located:
    # There may be millions of images, and a Path takes several times the memory of its text.
    images = [path for path in paths if path.lower().endswith(image_files.EXTENSIONS)]
    files = [Path(path) for path in paths if not path.lower().endswith(image_files.EXTENSIONS)]
    if idx := [file for file in files if arrays.IDX_NAME.fullmatch(file.name)]:
        labels = filter(Path.is_file, map(arrays.idx_labels_file, idx))
        return _from_files(name, sorted({*idx, *labels}), arrays.open_idx, root)
    found = [file for file in files if tables.extension(file) in tables.READERS]
    sure = [file for file in found if tables.extension(file) not in _VAGUE_EXTENSIONS]
    array_files = [file for file in files if tables.extension(file) in arrays.READERS]
    if len(images) > len(sure):
        located = _from_files(name, images, partial(_open_files, root, True), root)
        return replace(located, notes=_passed_over(files))
    if found and (sure or not array_files):
        return _from_files(name, sure or found, partial(_open_files, root, False), root)
    if len(array_files) == 1:
        return _from_files(name, array_files, arrays.open_array_file)
    if array_files:
        names = cells.quoted([file.name for file in array_files])
        raise InputError(f"{name} holds several array files: {names}. Name one of them.")
    known = [*tables.READERS, *arrays.READERS, *image_files.EXTENSIONS]
    problem = "holds no file" if Path(name).is_dir() else "is not"
    raise InputError(
        f"{name} {problem} of a kind that can be read. Unpack archives first; the known "
        f"extensions are {' '.join(known)}, and IDX files."
    )


def _passed_over(files: list[Path]) -> tuple[str, ...]:
    """Photos in a format such as HEIC must not vanish without a word."""
    others = Counter(file.suffix.lower() for file in files)
    counts = ", ".join(f"{count:,} {ending or 'other'}" for ending, count in others.most_common(5))
    return (f"Files in no known image format are passed over: {counts}.",) if others else ()


def _open_files(
    root: Path, are_images: bool, name: str, files: list[File], request: Request
) -> Parts:
    """Files or folders called `train` and `test` are the source's own splits."""
    by_split: dict[str | None, list[File]] = {}
    for file in files:
        stem = Path(file).parts[len(root.parts)].lower().partition(".")[0]
        by_split.setdefault(_SPLIT_NAMES.get(stem), []).append(file)
    test = "test" if "test" in by_split else "validation"
    is_split = "train" in by_split and test in by_split and not request.keep_every_row

    def part(files: list[File]) -> Source:
        if not are_images:
            return tables.open_tables(name, list(map(Path, files)), request)
        has_split_folders = is_split or None not in by_split
        return image_files.open_images(
            name, list(map(str, files)), root, has_split_folders, request
        )

    if not is_split:
        return part(files), None
    if others := by_split.get(None):
        request.findings.note(
            f"{len(others):,} file(s) beside the train and {test} data are unused."
        )
    rest = by_split.get("validation", []) if test == "test" else []
    return part(by_split["train"] + rest), part(by_split[test])


def _from_files(
    name: str,
    files: list[File],
    reader: Callable[[str, list[File], Request], Parts],
    root: Path | None = None,
) -> Located:
    def digest() -> str:
        hashed = hashlib.sha256()
        for file in map(Path, files):
            # A single file's name changes nothing, but its extension and `year=2024` folders do.
            place = file.parts[len(root.parts) :] if root and len(files) > 1 else ()
            partitions = [part for part in file.parts[:-1] if "=" in part]
            hashed.update(ascii((place, tables.extension(file), partitions)).encode())
            with reading_as("a file", file):
                starts = range(0, file.stat().st_size, _HASHED_BYTES)
                mapped = in_parallel if len(starts) > 1 else map
                for piece in mapped(partial(_hash_piece, file), starts):
                    hashed.update(piece)
        return hashed.hexdigest()

    return Located(name, partial(reader, name, files), digest)


def _hash_piece(file: Path, start: int) -> bytes:
    with file.open("rb") as stream:
        stream.seek(start)
        return hashlib.sha256(stream.read(_HASHED_BYTES)).digest()
