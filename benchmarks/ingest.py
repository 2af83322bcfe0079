"""Time and peak memory of ingest, beside the time that Arrow alone needs to load the same CSV.

Every measurement runs in a new process, and its time leaves out imports. The inputs take 2 GB; set
VAE_TF_BENCH_INPUTS to a folder to keep them between runs.
"""

import io
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
from PIL import Image

ROWS_AT_ONCE = 250_000
PHOTO_SIDE = 256
REPEATS = 2


def orders(start: int, rows: int, random: np.random.Generator) -> dict[str, Any]:
    """An ID, a time, numbers with gaps, and categories."""

    def choose(prefix: str, count: int) -> pa.Array:
        names = pa.array([f"{prefix}-{number}" for number in range(count)])
        return names.take(random.zipf(1.5, rows) % count)

    return {
        "order_id": np.arange(start, start + rows),
        "placed": np.datetime64("2024-01-01", "s") + random.integers(30_000_000, size=rows),
        "amount": random.lognormal(3, 1, rows).round(2),
        "weight": pa.array(random.normal(9, 2, rows).round(3), mask=random.random(rows) < 0.1),
        "discount": (random.random(rows) < 0.2) * random.integers(1, 50, rows),
        "items": random.poisson(3, rows),
        "age": random.integers(18, 90, rows),
        "country": choose("country", 40),
        "product": choose("product", 300),
        "channel": choose("channel", 4),
        "payment": choose("payment", 6),
        "returned": random.random(rows) < 0.05,
    }


def write_table(file: Path, rows: int) -> None:
    random = np.random.default_rng(0)
    with file.open("wb") as stream:
        for start in range(0, rows, ROWS_AT_ONCE):
            table = pa.table(orders(start, min(ROWS_AT_ONCE, rows - start), random))
            options = pyarrow.csv.WriteOptions(include_header=not start, quoting_style="none")
            pyarrow.csv.write_csv(table, stream, options)


def write_photos(folder: Path, count: int) -> None:
    random, encoded = np.random.default_rng(0), []
    for _ in range(100):
        coarse = Image.fromarray(random.integers(0, 256, (16, 16, 3), np.uint8))
        coarse.resize((PHOTO_SIDE, PHOTO_SIDE)).save(stream := io.BytesIO(), "JPEG")
        encoded.append(stream.getvalue())
    for number in range(count):
        file = folder / f"class{number % 10}" / f"{number}.jpg"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(encoded[number % len(encoded)])


INPUTS: dict[str, Callable[[Path], None]] = {
    "rows-1m.csv": partial(write_table, rows=1_000_000),
    "rows-10m.csv": partial(write_table, rows=10_000_000),
    "photos-5k": partial(write_photos, count=5_000),
    "photos-50k": partial(write_photos, count=50_000),
}


def measure(source: Path, cache: Path | None) -> tuple[float, float]:
    """Seconds and peak megabytes of ingest into `cache` or, without one, of Arrow's load."""
    os.environ["VAE_TF_LAZY_IMPORT"] = "1"
    from vae_tf_pipeline.data_config import DataConfig
    from vae_tf_pipeline.ingest import ingest

    start = time.perf_counter()
    if cache is None:
        pyarrow.csv.read_csv(source)
    else:
        ingest(DataConfig(source=str(source)), cache, seed=0)
    seconds = time.perf_counter() - start
    if cache is not None:
        shutil.rmtree(cache)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return seconds, peak / (2**20 if sys.platform == "darwin" else 2**10)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def fastest(source: Path, cache: Path | None) -> tuple[float, float]:
    return min(in_new_process(measure, source, cache) for _ in range(REPEATS))


def main() -> None:
    print(
        "| input | ingest | peak memory | `pyarrow.csv.read_csv` | its peak memory | time ratio |"
    )
    print("|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(os.environ.get("VAE_TF_BENCH_INPUTS", scratch))
        folder.mkdir(parents=True, exist_ok=True)
        for name, write in INPUTS.items():
            if not (source := folder / name).exists():
                # A child inherits this process's peak memory, which must therefore stay low.
                in_new_process(write, source)
            seconds, megabytes = fastest(source, Path(scratch, "cache"))
            beside = ["", "", ""]
            if source.is_file():
                loading, loaded = fastest(source, None)
                beside = [f"{loading:.2f} s", f"{loaded:,.0f} MB", f"{seconds / loading:.1f}"]
            cells = [name, f"{seconds:.2f} s", f"{megabytes:,.0f} MB", *beside]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
