"""What the benchmarks share: data, scratch space, peers and tables."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

import vae_tf_pipeline

ROOT = Path(__file__).parent.parent
REPEATS = 3


def data(name: str) -> Path:
    path = Path(os.environ.get("VAE_TF_TEST_DATA", "../shared/data"), name).resolve()
    if not path.exists():
        sys.exit(f"{path} is missing; docs/benchmarks.md lists the data, VAE_TF_TEST_DATA finds it")
    return path


def adult(part: str) -> pd.DataFrame:
    """`data` or `test`, with "?" kept as a value."""
    names = (
        "age workclass fnlwgt education education-num marital-status occupation relationship "
        "race sex capital-gain capital-loss hours-per-week native-country income"
    )
    file = data(f"tables/adult.{part}")
    rows = pd.read_csv(file, names=names.split(), skipinitialspace=True, comment="|")
    return rows.replace("?", "not stated").assign(income=rows["income"].str.rstrip("."))


def fashion_mnist() -> Path:
    """Where Debian's dataset-fashion-mnist puts it, or else among the other data."""
    debian = Path("/usr/share/datasets/fashion-mnist")
    return debian if debian.is_dir() else data("fashion-mnist")


@cache
def scratch() -> Path:
    """Kept afterwards, so that the runs and their pictures can be looked at."""
    (ROOT / "build").mkdir(exist_ok=True)
    return Path(tempfile.mkdtemp(prefix="bench-", dir=ROOT / "build"))


def train(source: Any, **options: Any) -> Any:
    return vae_tf_pipeline.train(source, store=scratch() / "store", **options)


class Finished(NamedTuple):
    printed: dict[str, Any]
    seconds: float
    gigabytes: float


def run_command(*arguments: Any) -> Finished:
    """`vae-tf` in a process of its own, with its wall time and peak memory."""
    command = [sys.executable, "-m", "vae_tf_pipeline", *arguments, "--store", scratch() / "store"]
    started = time.perf_counter()
    with subprocess.Popen([*map(str, command), "--json"], stdout=subprocess.PIPE) as process:
        assert process.stdout
        printed, (_, status, usage) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        sys.exit(f"vae-tf {' '.join(map(str, arguments))} failed")
    return Finished(
        json.loads(printed), time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
    )


def peer(module: str, function: str, *arguments: Any) -> Any:
    """The result of a function in `benchmarks/peers`, run in the peers' own environment."""
    call = (
        f"import json, sys; from peers.{module} import {function} as run; "
        "print('\\n' + json.dumps(run(*json.loads(sys.argv[1]))))"
    )
    done = subprocess.run(
        [ROOT / ".venv-peers/bin/python", "-c", call, json.dumps(arguments, default=str)],
        cwd=scratch(),
        # The pipeline's flags for XLA are not JAX's.
        env=os.environ | {"PYTHONPATH": str(ROOT / "benchmarks"), "XLA_FLAGS": ""},
        capture_output=True,
        text=True,
    )
    if done.returncode:
        sys.exit(f"the peer {module}.{function} failed:\n{done.stderr[-2000:]}")
    return json.loads(done.stdout.splitlines()[-1])


@cache
def peer_minute() -> float:
    """The seconds that pythae takes for 20 epochs of its default VAE on MNIST."""
    return 4 * peer("pythae_vae", "training_seconds", data("mnist"), 5)


def seconds(work: Callable[[], Any], repeats: int = REPEATS) -> float:
    """The median wall time."""

    def once() -> float:
        started = time.perf_counter()
        work()
        return time.perf_counter() - started

    return statistics.median(once() for _ in range(repeats))


def steady_rate(run: Any) -> float:
    """Examples a second: the median between validations, without the first span, which compiles."""
    history = pd.DataFrame(run.result("train")["history"][1:]).diff()
    return run.config.train.batch_size * (history["step"] / history["seconds"]).median()


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """In Markdown, each row as soon as it is known."""
    print(f"| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
    print()
