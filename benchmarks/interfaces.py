"""Seconds for each job on one row and on many, and how fast the command line starts."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial

import numpy as np
import pandas as pd

import vae_tf

from .anomalies import neighbour_distances
from .harness import print_table, run_command, scratch, seconds, train

ROWS, COLUMNS = 100_000, 30


def main() -> None:
    start_up()
    jobs()


def start_up() -> None:
    def timed(*arguments: str) -> float:
        return seconds(
            partial(
                subprocess.run, [sys.executable, *arguments], capture_output=True, cwd=scratch()
            )
        )

    tensorflow = timed("-c", "import tensorflow")
    commands = ("--help", "runs", "train --epoch-count 3")
    spans = {command: timed("-m", "vae_tf_pipeline", *command.split()) for command in commands}
    rows = ((f"`{name}`", f"{s:.2f}", f"{s / tensorflow:.2f}") for name, s in spans.items())
    print_table(("command", "seconds", "share of TensorFlow's import"), rows)


def jobs() -> None:
    random = np.random.default_rng(0)
    causes = np.tanh(random.normal(size=(2 * ROWS, 6)) @ random.normal(size=(6, COLUMNS)))
    rows = pd.DataFrame(causes + 0.1 * random.normal(size=causes.shape)).add_prefix("x").round(4)
    known, new = rows[:ROWS], rows[ROWS:]
    gappy = new.mask(random.random(new.shape) < 0.001)
    run = train(known, steps=1000)
    served = vae_tf.load(run.export)

    def timings() -> Iterator[tuple]:
        for job in ("embed", "score", "reconstruct", "impute", "sample"):
            given, output = gappy if job == "impute" else new, scratch() / "out.csv"
            given.to_csv(file := scratch() / "in.csv", index=False)
            inputs = (1, ROWS) if job == "sample" else (given[:1], given)
            one, many = (seconds(partial(getattr(served, job), each)) for each in inputs)
            arguments = ("-n", ROWS) if job == "sample" else (file,)
            command = run_command(job, run.id, *arguments, "-o", output)
            yield job, f"{1000 * one:.0f} ms", f"{many:.1f} s", f"{command.seconds:.1f} s"
        neighbours = seconds(partial(neighbour_distances, known.to_numpy(), new.to_numpy()), 1)
        yield "scikit-learn's nearest neighbours", "", f"{neighbours:.1f} s", ""

    print_table(("job", "Python, one row", f"Python, {ROWS:,} rows", "command line"), timings())
