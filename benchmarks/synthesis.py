"""Synthetic Adult beside TVAE, and whether small tables are memorised."""

import time
from collections.abc import Iterator

import numpy as np
import pandas as pd
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import roc_auc_score

import vae_tf
from vae_tf import fidelity
from vae_tf.schema import Table, cells

from .harness import adult, data, peer, print_table, scratch, train

HEADER = (
    "rows",
    "shape %",
    "trend %",
    "AUC",
    "detector",
    "copies %",
    "closest",
    "train s",
    "sample s",
)


def main() -> None:
    real, unseen = adult("data"), adult("test")
    real.to_csv(file := scratch() / "adult.csv", index=False)

    def rows() -> Iterator[tuple]:
        run = train(file)
        served, started = vae_tf.load(run.export), time.perf_counter()
        ours = served.sample(len(real))
        seconds = run.result("train")["seconds"], time.perf_counter() - started
        yield "vae-tf", *judged(ours, real, unseen, served.schema), *(f"{s:.1f}" for s in seconds)
        yield "unseen real rows", *judged(unseen, real, unseen, served.schema, is_real=True), "", ""
        spent = peer("tvae", "synthesise", file, output := scratch() / "tvae.csv")
        theirs = judged(pd.read_csv(output), real, unseen, served.schema)
        yield "TVAE", *theirs, *(f"{s:.1f}" for s in spent.values())

    print_table(HEADER, rows())
    small()


def judged(
    synthetic: pd.DataFrame,
    real: pd.DataFrame,
    unseen: pd.DataFrame,
    table: Table,
    is_real: bool = False,
) -> list[str]:
    synthetic, real, unseen = (cells.conform(frame, table) for frame in (synthetic, real, unseen))
    columns = table.modelled
    figures = [
        f"{100 * fidelity.shape_error(real, synthetic, columns):.2f}",
        f"{100 * fidelity.trend_error(real, synthetic, columns):.2f}",
        f"{_income_auc(real if is_real else synthetic, unseen):.3f}",
        ""
        if is_real
        else f"{fidelity.detector_auc(unseen, synthetic[: len(unseen)], columns):.3f}",
        f"{100 * fidelity.copy_share(synthetic, real):.2f}",
    ]
    return [
        *figures,
        f"{np.median(fidelity.closest_distances(synthetic[:5000], real, columns)):.3f}",
    ]


def _income_auc(training: pd.DataFrame, test: pd.DataFrame) -> float:
    both = pd.concat([training, test], ignore_index=True)
    rich = both.pop("income") == ">50K"
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude="number"), "category"))
    trees = HistGradientBoostingClassifier(random_state=0).fit(
        both[: len(training)], rich[: len(training)]
    )
    return roc_auc_score(rich[len(training) :], trees.predict_proba(both[len(training) :])[:, 1])


def small() -> None:
    def rows() -> Iterator[tuple]:
        for name in ("penguins.csv", "winequality-red.csv"):
            found = train(data(f"tables/{name}")).metrics
            copies = (f"{found[f'{rows}_copies']:.1%}" for rows in ("synthetic", "held_out"))
            closest = (f"{found[f'{r}_closest_distance']:.2f}" for r in ("synthetic", "held_out"))
            yield name, " / ".join(copies), " / ".join(closest), f"{found['detector_auc']:.2f}"

    print_table(("synthetic / held-out rows", "copies", "closest", "detector"), rows())
