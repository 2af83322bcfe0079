"""Opening text files: gzip, and the encoding."""

import codecs
import gzip
import io
from pathlib import Path
from typing import IO, cast

import charset_normalizer

from vae_tf.errors import InputError

from .base import Request

HEAD_BYTES = 2**20


def open_bytes(file: Path) -> IO[bytes]:
    return cast(IO[bytes], gzip.open(file)) if is_packed(file) else file.open("rb")


def is_packed(file: Path) -> bool:
    return file.suffix.lower() == ".gz"


def open_text(file: Path, encoding: str) -> IO[str]:
    return io.TextIOWrapper(open_bytes(file), "utf-8-sig" if encoding == "utf-8" else encoding)


def find_encoding(file: Path, request: Request) -> str:
    if request.config.encoding:
        try:
            return codecs.lookup(request.config.encoding).name
        except LookupError as error:
            raise InputError(f"data.encoding: {error}. Try utf-8, utf-16 or cp1252.") from error
    with open_bytes(file) as stream:
        head = stream.read(HEAD_BYTES)
        # Ending on a line end keeps the last character whole; UTF-16 is whole at any even size.
        head += b"" if b"\0" in head[:4] else stream.readline(HEAD_BYTES)
    best = charset_normalizer.from_bytes(head).best()
    if best is None:
        raise InputError(
            f"{file} is not text in any known encoding. Check that its extension fits its "
            "content, or set data.encoding."
        )
    if best.encoding in ("ascii", "utf_8"):
        return "utf-8"
    request.findings.guess(f"{file.name}: text in {best.encoding}", "encoding")
    return best.encoding


def wrong_encoding(file: Path, encoding: str) -> InputError:
    return InputError(
        f"{file} holds bytes that are not {encoding} text. Set data.encoding (Windows programs "
        "often write cp1252), or save the file as UTF-8."
    )
