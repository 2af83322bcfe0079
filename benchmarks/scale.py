"""Peak memory of a whole run at ten times the data, and the cost of streaming from disk."""

import os
from collections.abc import Iterator
from pathlib import Path

from .harness import print_table, run_command, scratch, steady_rate, train
from .ingest import INPUTS, in_new_process


def generated(name: str) -> Path:
    source = Path(os.environ.get("VAE_TF_BENCH_INPUTS", scratch()), name)
    if not source.exists():
        in_new_process(INPUTS[name], source)
    return source


def main() -> None:
    memory()
    streaming()


def memory() -> None:
    def rows() -> Iterator[tuple]:
        for name in INPUTS:
            done = run_command("train", generated(name), "--steps", 100)
            yield name, f"{done.gigabytes:.2f} GB"

    print_table(("input", "peak memory of `train --steps 100`"), rows())


def streaming() -> None:
    def rate(megabytes: float) -> float:
        settings = {"train.window_megabytes": megabytes, "train.validate_every": 1000}
        run = train(
            generated("rows-1m.csv"), steps=4000, settings=settings | {"evaluate.samples": 1}
        )
        return steady_rate(run)

    in_memory, streamed = rate(1000), rate(4)
    row = (f"{in_memory:,.0f}", f"{streamed:,.0f}", f"{streamed / in_memory:.0%}")
    print_table(("rows a second in memory", "streamed in windows of 4 MB", "share"), [row])
