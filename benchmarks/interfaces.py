"""The time of each job, signature and command, through each way of calling it."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import cache, partial
from http.client import HTTPConnection
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

import vae_tf

from .anomalies import neighbour_distances
from .harness import print_table, run_command, scratch, seconds, train
from .serving import post, serving

ROWS, COLUMNS = 100_000, 30
SIGNATURES = (
    "encode",
    "decode",
    "reconstruct",
    "score",
    "explain",
    "impute",
    "impute_draw",
    "sample",
    "log_prior",
)


def main() -> None:
    start_up()
    jobs()
    signatures()
    commands()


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


def readings(rows: int, columns: int = COLUMNS) -> pd.DataFrame:
    random = np.random.default_rng(0)
    causes = np.tanh(random.normal(size=(rows, 6)) @ random.normal(size=(6, columns)))
    return pd.DataFrame(causes + 0.1 * random.normal(size=causes.shape)).add_prefix("x").round(4)


@cache
def trained() -> tuple[Any, pd.DataFrame, pd.DataFrame]:
    """A run, the rows it was given, and as many new ones."""
    rows = readings(2 * ROWS)
    return train(rows[:ROWS], steps=300), rows[:ROWS], rows[ROWS:]


def with_gaps(rows: pd.DataFrame, share: float) -> pd.DataFrame:
    return rows.mask(np.random.default_rng(0).random(rows.shape) < share)


def jobs() -> None:
    run, known, new = trained()
    served = vae_tf.load(run.export)

    def timings() -> Iterator[tuple]:
        for job in ("embed", "score", "reconstruct", "impute", "sample"):
            given = with_gaps(new, 0.001) if job == "impute" else new
            given.to_csv(file := scratch() / "in.csv", index=False)
            inputs = (ROWS // 10, ROWS) if job == "sample" else (given[: ROWS // 10], given)
            spans = [seconds(partial(getattr(served, job), each)) for each in inputs]
            arguments = ("-n", ROWS) if job == "sample" else (file,)
            command = run_command(job, run.id, *arguments, "-o", scratch() / "out.csv")
            yield job, *(f"{span:.2f}" for span in spans), f"{command.seconds:.1f}"
        neighbours = seconds(partial(neighbour_distances, known.to_numpy(), new.to_numpy()))
        yield "scikit-learn's nearest neighbours", "", f"{neighbours:.2f}", ""

    sizes = (f"Python, {rows:,} rows" for rows in (ROWS // 10, ROWS))
    print_table(("seconds", *sizes, f"command line, {ROWS:,} rows"), timings())


def signatures() -> None:
    """Each signature on its own, behind `vae_tf.load`, and behind HTTP."""
    run, _, new = trained()
    served = vae_tf.load(run.export)

    def timings(name: str, count: int, connection: HTTPConnection) -> Iterator[float]:
        rows = with_gaps(new[:count], 0.1) if name.startswith("impute") else new[:count]
        z = served.embed(rows).to_numpy()
        inputs, records = served.inputs(rows), json.loads(rows.to_json(orient="records"))
        scalars = {"n": np.int32(count), "seed": np.int32(1), "level": np.float32(0.9)}
        if name in ("decode", "log_prior"):
            records = [{"z": row} for row in z.tolist()]
        signature = served.saved_model.signatures[name]
        given = inputs | scalars | {"z": z}
        tensors = {key: tf.constant(given[key]) for key in signature.structured_input_signature[1]}
        yield seconds(partial(signature, **tensors))
        calls = {
            "encode": partial(served.embed, rows),
            "decode": partial(served.decode, z),
            "explain": partial(served.score, rows, explain=3),
            "impute_draw": partial(served.impute_draws, rows, 1),
            "sample": partial(served.sample, count),
            "log_prior": partial(served.log_prior, z),
        }
        yield seconds(calls.get(name) or partial(getattr(served, name), rows))
        request = {"dataframe_records": records, "params": {"endpoint": name}}
        if name == "sample":
            request = {"dataframe_records": [], "params": {"endpoint": name, "n": count}}

        def answered() -> None:
            assert post(connection, json.dumps(request)) == 200
            connection.close()

        yield seconds(answered)

    counts, interfaces = (1, 200), ("SavedModel", "Python", "HTTP")
    header = [f"{interface}, {count}" for count in counts for interface in interfaces]
    with serving(run.export) as (address, _):
        connection = HTTPConnection(address)
        rows = (
            (
                f"`{name}`",
                *(f"{1000 * s:.1f}" for n in counts for s in timings(name, n, connection)),
            )
            for name in SIGNATURES
        )
        print_table(("milliseconds for so many rows", *header), rows)


def commands() -> None:
    """Whole processes on a narrow and a wide table, so small that fixed costs are all there is."""

    def timings(columns: int) -> dict[str, float]:
        readings(500, columns).to_csv(file := scratch() / f"{columns}.csv", index=False)
        lines = [
            ("ingest", file),
            ("train", file, "--steps", 100),
            ("evaluate", "latest"),
            ("export", "latest"),
            ("score", "latest", file, "-o", scratch() / "out.csv"),
            ("sample", "latest", "-n", 500, "-o", scratch() / "out.csv"),
            ("promote", "latest", "--name", f"of-{columns}"),
            ("clean", "--dry-run"),
        ]
        return {line[0]: run_command(*line).seconds for line in lines}

    narrow, wide = timings(10), timings(1000)
    rows = ((f"`{name}`", f"{narrow[name]:.1f}", f"{wide[name]:.1f}") for name in narrow)
    print_table(("seconds for 500 rows", "10 columns", "1,000 columns"), rows)
