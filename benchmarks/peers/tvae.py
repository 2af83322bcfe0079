"""TVAE from ctgan, with its defaults."""

import time

import pandas as pd
from ctgan import TVAE


def synthesise(source: str, output: str) -> dict[str, float]:
    real, model, started = pd.read_csv(source), TVAE(), time.perf_counter()
    model.fit(real, list(real.select_dtypes(exclude="number")))
    trained = time.perf_counter()
    synthetic = model.sample(len(real))
    seconds = {"train": trained - started, "sample": time.perf_counter() - trained}
    synthetic.to_csv(output, index=False)
    return seconds
