"""Stores a tiny run in today's format: `python tests/stored/make.py`.

Run it once for each new format version, and keep the archives of the earlier ones as they are.
"""

import json
import shutil
import tempfile
from contextlib import chdir
from pathlib import Path

import numpy as np
import pandas as pd

from vae_tf_pipeline import train  # isort: skip  Sets TensorFlow's defaults before it loads.
import vae_tf
from vae_tf_pipeline.records import FORMAT_VERSION

SETTINGS = {"model.width": 8, "model.depth": 1, "model.latent_size": 2, "model.bins": 4}
# Left out, because they are large or hold absolute paths; a run can do without them.
LEFT_OUT = ("mlflow.db", "artifacts", "locks", "*.png", "report.html", ".*", "*.float32")


def readings(rows):
    random = np.random.default_rng(0)
    load = random.normal(size=rows)
    heat = np.where(random.random(rows) < 0.1, np.nan, 40 + 4 * load + random.normal(size=rows))
    site = np.where(load > 0, "north", "south")
    return pd.DataFrame({"Load (kW)": load.round(2), "heat": heat.round(1), "site": site})


def main():
    archive = Path(__file__).resolve().with_name(f"format-{FORMAT_VERSION}")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        readings(500).to_csv("readings.csv", index=False)
        run = train("readings.csv", steps=100, name="stored", settings=SETTINGS)
        run.update(started_in=".")
        environment = json.loads((file := run.folder / "environment.json").read_text())
        file.write_text(json.dumps(environment | {"platform": "any"}))
        shutil.copytree("mlruns", "kept/store", ignore=shutil.ignore_patterns(*LEFT_OUT))

        served, rows = vae_tf.load(run.export), readings(500)[:20]
        rows.to_csv("kept/rows.csv", index=False)
        answers = served.embed(rows).join(served.score(rows)[["score", "log_likelihood"]])
        answers.assign(heat=served.impute(rows)["heat"]).to_csv("kept/answers.csv", index=False)
        for file in Path("kept").rglob("*.*"):
            content = file.read_bytes() if file.is_file() else b""
            for path in (scratch, str(archive.parents[2])):
                assert path.encode() not in content, f"{file} holds a path of this machine"
        print(shutil.make_archive(str(archive), "xztar", "kept", owner="root", group="root"))


if __name__ == "__main__":
    main()
