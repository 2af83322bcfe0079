"""Opening text files: gzip, and the encoding."""

import codecs
import gzip
import io
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from vae_tf.errors import InputError

from .base import Request, check_packing

HEAD_BYTES = 2**20
MAX_LINE_LENGTH = 16 * 2**20
_TRIAL_BYTES = 16 * 2**20
# One for each script. A table has too little prose to tell apart those that share a script.
_ENCODINGS = [
    *("utf_16", "utf_16_le", "utf_16_be", "utf_32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "gb18030", "big5", "cp932", "cp949"),
]


def is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def open_bytes(file: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(file)) if is_packed(file) else file.open("rb")


def unpacked_size(file: Path) -> int:
    """Estimated from how far the start of a gzip file unpacks; its trailer counts only to 4 GiB."""
    size = file.stat().st_size
    if not is_packed(file):
        return size
    with file.open("rb") as packed:
        unpacked = len(gzip.GzipFile(fileobj=packed).read(_TRIAL_BYTES))
        return unpacked * size // max(packed.tell(), 1)


def open_text(file: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(file), "utf-8-sig" if encoding == "utf-8" else encoding)


def lines_of(stream: IO[str], file: Path) -> Iterator[str]:
    """A file without line ends must not be read whole in search of one."""
    while line := stream.readline(MAX_LINE_LENGTH):
        if len(line) == MAX_LINE_LENGTH:
            raise InputError(
                f"{file} has a line of {MAX_LINE_LENGTH:,} characters or more, which is the limit. "
                "Check that it is a table with one row a line."
            )
        yield line


def find_encoding(file: Path, request: Request) -> str:
    check_packing(unpacked_size(file), file)
    if request.config.encoding:
        try:
            return codecs.lookup(request.config.encoding).name
        except LookupError as error:
            raise InputError(f"data.encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    with open_bytes(file) as stream:
        head = stream.read(HEAD_BYTES)
        # UTF-16 is whole at any even size; other text is, at a line end.
        is_wide = b"\0" in head[:8]
        head += b"" if is_wide else stream.readline(HEAD_BYTES)
    # Valid UTF-8 is never an accident, yet the detector passes it over for emoji or rare words.
    if not is_wide and head.decode(errors="ignore").encode() == head:
        return "utf-8"
    best = charset_normalizer.from_bytes(head, cp_isolation=_ENCODINGS).best()
    if best is None:
        raise InputError(
            f"{file} is not text in any usual encoding. Check that its extension fits its "
            "content, or set data.encoding."
        )
    word = re.search(r"\w{0,12}[^\0-\x7f]\w{0,12}", str(best))
    example = f", as in {word[0]!r}" if word else ""
    request.findings.guess(f"{file.name}: text in {best.encoding}{example}", "encoding")
    return best.encoding


def wrong_encoding(file: Path, encoding: str) -> InputError:
    return InputError(
        f"{file} holds bytes that are not {encoding} text. Set data.encoding (Windows programs "
        "often write cp1252), or save the file as UTF-8."
    )
