"""A file that cannot be used gives one message that names it, and leaves nothing behind."""

import gzip
import io
import shutil
import struct
import zlib

import numpy as np
import pytest
import scipy.io
from PIL import Image

from vae_tf_pipeline.sources.text_files import MAX_LINE_LENGTH

NUMBERS = np.random.default_rng(0).normal(size=(40, 3))
WRITERS = {
    "csv": lambda frame, stream: frame.to_csv(stream),
    "csv.gz": lambda frame, stream: frame.to_csv(stream, compression="gzip"),
    "jsonl": lambda frame, stream: frame.to_json(
        stream, orient="records", lines=True, date_format="iso"
    ),
    "parquet": lambda frame, stream: frame.to_parquet(stream),
    "xlsx": lambda frame, stream: frame.to_excel(stream),
    "npy": lambda frame, stream: np.save(stream, NUMBERS),
    "npz": lambda frame, stream: np.savez(stream, NUMBERS),
    "mat": lambda frame, stream: scipy.io.savemat(stream, {"x": NUMBERS}),
    "idx3-ubyte": lambda frame, stream: stream.write(
        struct.pack(">4I", 0x803, 20, 5, 5) + bytes(range(250)) * 2
    ),
    "png": lambda frame, stream: Image.effect_noise((30, 30), 50).save(stream, "PNG"),
}


def written(extension, frame):
    WRITERS[extension](frame, stream := io.BytesIO())
    return stream.getvalue()


@pytest.mark.parametrize("extension", WRITERS)
def test_empty_truncated_and_wrong_kind(extension, orders, saved, refusal):
    whole = written(extension, orders)
    other = written("parquet" if extension != "parquet" else "csv", orders)
    for content in (b"", whole[:3], whole[:-30], other):
        assert f"bad.{extension}" in refusal(saved(content, f"bad.{extension}"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (" \n\n", "is empty"),
        ("a,b,c", "no rows"),
        ("a,b,c\n", "no rows"),
        ("<!DOCTYPE html>\n<html>Sign in</html>\n", "no delimited text"),
        ("a,b\n" + "1,x\n" * 30, "no column that varies"),
    ],
)
def test_text_that_holds_no_data(content, cause, saved, refusal):
    assert cause in refusal(saved(content))


def test_nothing_to_read(tmp_path, saved, refusal):
    assert "no file or folder" in refusal(tmp_path / "absent.csv")
    assert "holds no file" in refusal(tmp_path)
    assert "Unpack archives first" in refusal(saved(b"PK", "photos.zip"))


def test_the_command_exits_with_status_2(cli, saved, tmp_path):
    file = saved(b"PAR1 and no more", "cut.parquet")
    done = cli("ingest", file, store=tmp_path / "store", check=False)
    assert (done.returncode, done.stdout) == (2, "")
    [message] = done.stderr.splitlines()
    assert "cut.parquet" in message
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_file()]


def test_too_many_columns(saved, refusal):
    assert "the limit is 10,000" in refusal(saved(("1," * 10_000 + "1\n") * 12))
    assert "the limit is 10,000" in refusal(np.zeros((12, 10_001)))


def test_a_number_too_large_to_square(orders, refusal, ingested, contents):
    frame = orders.fillna({"change": -1.7e308})
    assert "'change' holds -1.7e+308" in refusal(frame)
    assert contents(ingested(frame, missing="-1.7e+308")).change.max() == orders.change.max()


def test_too_many_pixels(saved, refusal):
    png = bytearray(written("png", None))
    png[16:24] = struct.pack(">2I", 20_000, 20_000)
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))
    assert "huge.png is too large" in refusal(saved(bytes(png), "huge.png"))
    header = gzip.compress(struct.pack(">4I", 0x803, 5, 20_000, 20_000))
    assert "the limit is 178,956,970" in refusal(saved(header, "huge.idx3-ubyte.gz"))


def test_a_file_that_unpacks_too_far(saved, refusal):
    rows = gzip.compress(b"1,2\n" * 2**20) * 3000
    assert "unpack it first" in refusal(saved(rows, "rows.csv.gz"))
    header = gzip.compress(struct.pack(">4I", 0x803, 10**9, 28, 28))
    assert "unpack it first" in refusal(saved(header, "many.idx3-ubyte.gz"))


@pytest.mark.parametrize("name", ["line.csv.gz", "line.jsonl.gz"])
def test_a_line_without_end(name, saved, refusal):
    assert "has a line of" in refusal(saved(gzip.compress(b"1" * MAX_LINE_LENGTH, 1), name))


@pytest.mark.parametrize("rows_above", [20, 400])
def test_a_row_that_is_too_long(rows_above, saved, refusal):
    assert "a row of over 1 MiB" in refusal(
        saved("a,b\n" + "1,x\n" * rows_above + "2," + "y" * 2**22)
    )


def test_a_full_disk(orders, refusal, monkeypatch):
    usage = shutil.disk_usage(".")._replace(free=2**20)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    assert "does not fit on the disk" in refusal(orders)
