"""The arrays in .npy, .npz, .mat and IDX files, read a block at a time. Nothing is unpickled."""

import math
import struct
import zipfile
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

import numpy as np

from vae_tf.errors import InputError

from .base import check_loadable, check_packing, reading_as
from .text_files import is_packed, open_bytes

_IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}

Opener = Callable[[], AbstractContextManager[IO[bytes]]]


@dataclass(frozen=True)
class LazyArray:
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    # Consecutive slices along the first axis, of the given length.
    chunks: Callable[[int], Iterator[np.ndarray]]

    @classmethod
    def of(cls, name: str, array: np.ndarray) -> "LazyArray":
        def chunks(rows: int) -> Iterator[np.ndarray]:
            for start in range(0, len(array), rows):
                yield array[start : start + rows].astype(array.dtype.newbyteorder("="), copy=False)

        return cls(name, array.shape, array.dtype, chunks)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize

    def load(self) -> np.ndarray:
        advice = "Save it as .npy, in C order with one example per row."
        check_loadable(self.nbytes, self.name, advice)
        return next(self.chunks(self.shape[0]))


def read_npy(file: Path) -> dict[str, LazyArray]:
    return {"x": _within(file, _npy(str(file), partial(open_bytes, file)))}


def read_npz(file: Path) -> dict[str, LazyArray]:
    @contextmanager
    def open_member(member: str) -> Iterator[IO[bytes]]:
        with zipfile.ZipFile(file) as archive, archive.open(member) as stream:
            yield stream

    with reading_as("an .npz archive", file), zipfile.ZipFile(file) as archive:
        members = [member for member in archive.namelist() if member.endswith(".npy")]
    return {
        member[:-4]: _within(file, _npy(f"{file} ({member[:-4]})", partial(open_member, member)))
        for member in members
    }


def _within(file: Path, array: LazyArray) -> LazyArray:
    """The array, if the file can hold what its header claims."""
    if is_packed(file) or file.suffix.lower() == ".npz":
        check_packing(array.nbytes, file)
    elif array.nbytes > file.stat().st_size and not array.dtype.hasobject:
        raise InputError(
            f"{file} is cut short: an array of shape {array.shape} takes {array.nbytes:,} bytes, "
            f"and it has {file.stat().st_size:,}. Copy or save it again."
        )
    return array


def _npy(name: str, opener: Opener) -> LazyArray:
    with reading_as("a NumPy array", name), opener() as stream:
        if np.lib.format.read_magic(stream) == (1, 0):
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(stream)
        else:
            shape, is_fortran, dtype = np.lib.format.read_array_header_2_0(stream)
        offset = stream.tell()
    if not is_fortran:
        return _streamed(name, opener, offset, shape, dtype)
    stored = _streamed(name, opener, offset, shape[::-1], dtype)
    return LazyArray(
        name, shape, dtype, lambda rows: LazyArray.of(name, stored.load().T).chunks(rows)
    )


def read_idx(file: Path) -> LazyArray:
    with reading_as("IDX", file, struct.error), open_bytes(file) as stream:
        zeros, code, rank = struct.unpack(">HBB", stream.read(4))
        if zeros or code not in _IDX_TYPES:
            raise ValueError("it does not start as IDX files do")
        shape = struct.unpack(f">{rank}I", stream.read(4 * rank))
    dtype = np.dtype(_IDX_TYPES[code])
    return _within(
        file, _streamed(str(file), partial(open_bytes, file), 4 + 4 * rank, shape, dtype)
    )


def _streamed(
    name: str, opener: Opener, offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> LazyArray:
    def chunks(rows: int) -> Iterator[np.ndarray]:
        if dtype.hasobject:
            raise InputError(
                f"{name} holds Python objects, which only unpickling could read, and that can run "
                "code. Save it with a numeric or string dtype, or as a table."
            )
        row_bytes = math.prod(shape[1:]) * dtype.itemsize
        with reading_as("an array", name), opener() as stream:
            stream.seek(offset)
            for start in range(0, shape[0], rows):
                count = min(rows, shape[0] - start)
                content = stream.read(count * row_bytes)
                if len(content) < count * row_bytes:
                    ended = start + len(content) // row_bytes
                    raise EOFError(f"it ends after {ended:,} of {shape[0]:,} rows")
                chunk = np.frombuffer(content, dtype).reshape(count, *shape[1:])
                yield chunk.astype(dtype.newbyteorder("="), copy=False)

    return LazyArray(name, shape, dtype, chunks)


def read_mat(file: Path) -> dict[str, LazyArray]:
    import scipy.io
    import scipy.sparse

    failures = (scipy.io.matlab.MatReadError, TypeError, IndexError)
    with reading_as("a MATLAB file", file, *failures), file.open("rb") as stream:
        if scipy.io.matlab.matfile_version(stream)[0] == 2:
            raise InputError(f"{file} is in MATLAB's format 7.3. Save it with save(..., '-v7').")
        size = sum(math.prod(shape) for _, shape, _ in scipy.io.whosmat(stream))
        check_loadable(size, file, "Save it as .npy.")
        variables = scipy.io.loadmat(stream)
    dense = {
        name: value.toarray() if scipy.sparse.issparse(value) else value
        for name, value in variables.items()
        if not name.startswith("__")
    }
    # MATLAB has no 1-D arrays, so a list of labels is often a row.
    return {
        name: LazyArray.of(f"{file} ({name})", value[0] if value.shape[:-1] == (1,) else value)
        for name, value in dense.items()
        if value.dtype.kind in "buif"
    }
