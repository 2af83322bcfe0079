"""Latency, throughput and memory of `vae-tf serve` under concurrent clients."""

import base64
import http.client
import io
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from typing import Any
from urllib.parse import urlparse

import numpy as np
import pandas as pd
import psutil
from PIL import Image

from .harness import print_table, train

SECONDS = 4
# The endpoint, the rows in each request, and the number of clients.
LOADS = (("encode", 1, 1), ("score", 1, 1), ("score", 1, 8), ("score", 100, 8))


def main() -> None:
    header = ("model", "endpoint", "rows", "clients", "median ms", "p99 ms", "rows/s", "errors")
    print_table((*header, "memory MB"), (row for model in _models() for row in measure(*model)))


def _models() -> Iterator[tuple[str, str, list[dict[str, Any]]]]:
    """Default networks, barely trained: a request costs the same whatever the weights."""
    random = np.random.default_rng(0)
    numbers = random.normal(size=(5000, 3)) @ random.normal(size=(3, 8))
    table = pd.DataFrame(numbers.round(2)).add_prefix("sensor ")
    table = table.assign(site=random.choice(list("abcde"), 5000), shift=numbers[:, 0] > 0)
    yield "table, 10 columns", str(train(table, steps=50).export), table[:100].to_dict("records")
    run = train("mnist-5k", steps=50)
    files = [{"x": _png(image[..., 0])} for image in run.dataset.head("test", 100).examples]
    yield "digits, as PNG", str(run.export), files


def _png(pixels: np.ndarray) -> str:
    Image.fromarray(pixels).save(file := io.BytesIO(), "png")
    return base64.b64encode(file.getvalue()).decode()


@contextmanager
def serving(export: Any) -> Iterator[tuple[str, psutil.Process]]:
    """The address and the process of `vae-tf serve`."""
    line = [sys.executable, "-m", "vae_tf_pipeline", "serve", export, "--port", "0", "--json"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as server:
        try:
            printed = "".join(iter(lambda: server.stdout.readline().rstrip("}\n"), ""))
            yield urlparse(json.loads(printed + "}")["url"]).netloc, psutil.Process(server.pid)
        finally:
            server.terminate()


def post(connection: http.client.HTTPConnection, body: str) -> int:
    connection.request("POST", "/invocations", body, {"Content-Type": "application/json"})
    (answer := connection.getresponse()).read()
    return answer.status


def measure(name: str, export: str, records: list[dict[str, Any]]) -> Iterator[tuple]:
    with serving(export) as (address, server):
        for endpoint, rows, clients in LOADS:
            request = {"dataframe_records": records[:rows], "params": {"endpoint": endpoint}}
            _load(address, json.dumps(request), clients, SECONDS / 4)
            before, started = server.memory_info().rss, time.perf_counter()
            delays, statuses = _load(address, json.dumps(request), clients, SECONDS)
            rate = len(delays) * rows / (time.perf_counter() - started)
            yield (
                *(name, endpoint, rows, clients),
                *(f"{1000 * delay:.1f}" for delay in np.percentile(delays, [50, 99])),
                f"{rate:,.0f}",
                int((statuses != 200).sum()),
                f"{before / 1e6:.0f} to {server.memory_info().rss / 1e6:.0f}",
            )


def _load(address: str, body: str, clients: int, seconds: float) -> np.ndarray:
    """Each request's delay and status. A client sends its next as soon as it has an answer."""
    end = time.perf_counter() + seconds

    def client(number: int) -> list[tuple[float, int]]:
        answers = []
        with closing(http.client.HTTPConnection(address)) as connection:
            while (started := time.perf_counter()) < end:
                status = post(connection, body)
                answers.append((time.perf_counter() - started, status))
        return answers

    with ThreadPoolExecutor(clients) as pool:
        return np.concatenate(list(pool.map(client, range(clients)))).T
