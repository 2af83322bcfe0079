"""Default models of MNIST and Fashion-MNIST: telling the other apart, and the embedding."""

import numpy as np
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import vae_tf

from .harness import data, fashion_mnist, print_table, train


def main() -> None:
    sources = {"MNIST": data("mnist"), "Fashion-MNIST": fashion_mnist()}
    runs = {name: train(path, settings={"evaluate.samples": 10}) for name, path in sources.items()}
    told_apart, embedded = [], []
    for (name, run), other in zip(runs.items(), reversed(runs), strict=True):
        served, known = vae_tf.load(run.export), run.dataset.head("train", 60_000)
        test, foreign = (runs[key].dataset.head("test", 10_000) for key in (name, other))
        scores = served.score(np.concatenate([test.examples, foreign.examples]))
        is_foreign = np.arange(len(scores)) >= len(test)
        aucs = (roc_auc_score(is_foreign, s) for s in (scores["score"], -scores["log_likelihood"]))
        false_alarms = scores["is_anomaly"][~is_foreign].mean()
        told_apart.append((name, other, *(f"{auc:.4f}" for auc in aucs), f"{false_alarms:.2%}"))

        size, flat = (
            served.manifest.latent_size,
            [b.examples.reshape(len(b), -1) for b in (known, test)],
        )
        by_pca = map(PCA(size, random_state=0).fit(flat[0]).transform, flat)
        by_vae = (served.embed(batch.examples) for batch in (known, test))
        accuracies = (
            KNeighborsClassifier().fit(first, known.labels).score(second, test.labels)
            for first, second in (by_vae, by_pca)
        )
        embedded.append((name, size, *(f"{accuracy:.2%}" for accuracy in accuracies)))
    print_table(
        ("trained on", "anomalies", "AUROC", "raw likelihood's", "false alarms"), told_apart
    )
    print_table(("5-nearest-neighbour accuracy", "size", "vae-tf", "PCA"), embedded)
