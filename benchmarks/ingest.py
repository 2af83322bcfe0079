"""Time and peak memory of ingest, beside the time that reading libraries need to load the file.

    python benchmarks/ingest.py --rows 1000000 10000000 --photos 5000 50000

Every measurement runs in a new process, and its time leaves out imports.
"""

import argparse
import io
import json
import os
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
from PIL import Image

ROWS_AT_ONCE = 250_000
PHOTO_SIDE = 256
LOADERS = {
    "pyarrow": lambda file: pyarrow.csv.read_csv(file).to_pandas(),
    "duckdb": lambda file: duckdb.read_csv(str(file)).df(),
    "pandas": pd.read_csv,
}


def mixed_rows(start, rows, generator):
    """Like an export of orders: an ID, a time, numbers with gaps, and categories."""

    def choose(prefix, count):
        names = np.array([f"{prefix}-{number}" for number in range(count)])
        return names[generator.zipf(1.5, rows) % count]

    return {
        "order_id": np.arange(start, start + rows),
        "placed": np.datetime64("2024-01-01", "s") + generator.integers(0, 3e7, rows),
        "amount": generator.lognormal(3, 1, rows).round(2),
        "weight": pa.array(
            generator.normal(9, 2, rows).round(3), mask=generator.random(rows) < 0.1
        ),
        "discount": (generator.random(rows) < 0.2) * generator.integers(1, 50, rows),
        "items": generator.poisson(3, rows),
        "age": generator.integers(18, 90, rows),
        "country": choose("country", 40),
        "product": choose("product", 300),
        "channel": choose("channel", 4),
        "payment": choose("payment", 6),
        "returned": generator.random(rows) < 0.05,
    }


def numeric_rows(start, rows, generator):
    return {f"sensor{number}": generator.normal(0, 10, rows).round(4) for number in range(12)}


def write_table(file, rows, make_rows):
    generator = np.random.default_rng(0)
    with file.open("wb") as stream:
        for start in range(0, rows, ROWS_AT_ONCE):
            table = pa.table(make_rows(start, min(ROWS_AT_ONCE, rows - start), generator))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(table, stream, options)


def write_photos(folder, count):
    generator, encoded = np.random.default_rng(0), []
    for _ in range(100):
        coarse = Image.fromarray(generator.integers(0, 256, (16, 16, 3), np.uint8))
        coarse.resize((PHOTO_SIDE, PHOTO_SIDE)).save(stream := io.BytesIO(), "JPEG")
        encoded.append(stream.getvalue())
    for number in range(count):
        file = folder / f"class{number % 10}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(encoded[number % len(encoded)])


def measure_here(method, source):
    from vae_tf_pipeline.data_config import DataConfig
    from vae_tf_pipeline.ingest import ingest

    cache = source.parent / "cache"
    start = time.perf_counter()
    if method == "ingest":
        ingest(DataConfig(source=str(source)), cache, seed=0)
    else:
        LOADERS[method](source)
    seconds = time.perf_counter() - start
    shutil.rmtree(cache, ignore_errors=True)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    megabytes = peak / (2**20 if sys.platform == "darwin" else 2**10)
    print(json.dumps({"seconds": seconds, "megabytes": megabytes}))


def measure(method, source, repeats):
    """The fastest of several runs."""
    command = [sys.executable, __file__, "--measure", method, str(source)]
    environment = {**os.environ, "VAE_TF_LAZY_IMPORT": "1"}
    runs = [json.loads(subprocess.check_output(command, env=environment)) for _ in range(repeats)]
    return min(runs, key=lambda run: run["seconds"])


def report(name, source, loaders, repeats):
    ours = measure("ingest", source, repeats)
    line = f"{name}: ingest {ours['seconds']:.2f} s, {ours['megabytes']:.0f} MB"
    for loader in loaders:
        seconds = measure(loader, source, repeats)["seconds"]
        line += f"; {loader} {seconds:.2f} s (ratio {ours['seconds'] / seconds:.2f})"
    print(line, flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, nargs="*", default=[1_000_000])
    parser.add_argument("--photos", type=int, nargs="*", default=[5_000])
    parser.add_argument("--loaders", nargs="*", choices=LOADERS, default=list(LOADERS))
    parser.add_argument("--repeats", type=int, default=1)
    parser.add_argument("--measure", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.measure:
        return measure_here(options.measure[0], Path(options.measure[1]))
    for rows in options.rows:
        for kind, make_rows in {"mixed": mixed_rows, "numeric": numeric_rows}.items():
            with tempfile.TemporaryDirectory() as folder:
                write_table(file := Path(folder, "table.csv"), rows, make_rows)
                name = f"{rows:,} {kind} rows ({file.stat().st_size / 1e6:,.0f} MB)"
                report(name, file, options.loaders, options.repeats)
    for count in options.photos:
        with tempfile.TemporaryDirectory() as folder:
            write_photos(photos := Path(folder, "photos"), count)
            report(f"{count:,} photos", photos, [], options.repeats)


if __name__ == "__main__":
    main()
