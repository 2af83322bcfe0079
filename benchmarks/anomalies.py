"""ADBench's tables: train on half of the normal rows, and score the others and all anomalies."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

import vae_tf

from .harness import data, peer, print_table, scratch, train

SEED = 0
METHODS = ("vae-tf", "5th nearest neighbour", "Isolation Forest", "PyOD's VAE")


def main() -> None:
    _compare(is_clean=True)


def contaminated() -> None:
    """Half of all rows train, with their anomalies left in."""
    _compare(is_clean=False)


def _compare(is_clean: bool) -> None:
    def rows() -> Iterator[tuple]:
        found = []
        for file in sorted(data("anomaly").glob("*.npz")):
            x, y = np.load(file)["X"].astype(float), np.load(file)["y"].ravel()
            order = np.random.default_rng(SEED).permutation(
                np.flatnonzero((y == 0) | (not is_clean))
            )
            trains = np.isin(np.arange(len(x)), order[: len(order) // 2])
            found.append(
                [100 * roc_auc_score(y[~trains], s) for s in _scores(x[trains], x[~trains])]
            )
            yield file.stem, *(f"{auc:.1f}" for auc in found[-1])
        yield "**mean**", *(f"**{auc:.2f}**" for auc in np.mean(found, axis=0))

    print_table(("ROC-AUC", *METHODS), rows())


def _scores(training: np.ndarray, test: np.ndarray) -> Iterator[np.ndarray]:
    yield vae_tf.load(train(training).export).score(test)["score"]
    yield neighbour_distances(training, test)
    yield -IsolationForest(random_state=SEED).fit(training).score_samples(test)
    np.savez(file := scratch() / "split.npz", train=training, test=test)
    yield np.array(peer("pyod_vae", "scores", file))


def neighbour_distances(training: np.ndarray, test: np.ndarray) -> np.ndarray:
    scaler = StandardScaler().fit(training)
    search = NearestNeighbors(n_neighbors=5, n_jobs=-1).fit(scaler.transform(training))
    return search.kneighbors(scaler.transform(test))[0][:, -1]
