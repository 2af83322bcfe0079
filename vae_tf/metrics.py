"""Figures of an embedding: what it uses, and what it holds."""

import warnings

import numpy as np

# Burda et al. (2016), section 5.2, relative to the prior's variance, which may be learned.
ACTIVE_VARIANCE = 0.01
MIG_BINS = 20


def active_units(centers: np.ndarray, prior_variance: np.ndarray) -> int:
    return int(np.sum(centers.var(axis=0) > ACTIVE_VARIANCE * prior_variance))


def kl_per_dimension(
    centers: np.ndarray, spreads: np.ndarray, prior_mean: np.ndarray, prior_variance: np.ndarray
) -> np.ndarray:
    """Between Gaussians with each latent's moments: exact for a Gaussian posterior and prior."""
    ratio = spreads**2 / prior_variance
    distance = (centers - prior_mean) ** 2 / prior_variance
    return np.mean(0.5 * (ratio + distance - 1 - np.log(ratio)), axis=0)


def probe_accuracy(
    train_z: np.ndarray, train_labels: np.ndarray, test_z: np.ndarray, test_labels: np.ndarray
) -> float:
    """Of a logistic regression on the embedding."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import LogisticRegression
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    probe = make_pipeline(StandardScaler(), LogisticRegression(max_iter=200))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        warnings.simplefilter("ignore", UserWarning)  # about classes with few examples
        return float(probe.fit(train_z, train_labels).score(test_z, test_labels))


def mutual_information_gap(z: np.ndarray, factors: np.ndarray) -> float:
    """MIG (Chen et al. 2018, eq. 6): how much better a factor's best latent is than its second."""
    from sklearn.metrics import mutual_info_score

    latents = [_discretise(latent) for latent in z.T]
    gaps = []
    for factor in map(_discretise, factors.T):
        if entropy := mutual_info_score(factor, factor):
            informations = sorted([0, *(mutual_info_score(factor, latent) for latent in latents)])
            gaps.append((informations[-1] - informations[-2]) / entropy)
    return float(np.mean(gaps)) if gaps else 0.0


def _discretise(values: np.ndarray) -> np.ndarray:
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= MIG_BINS:
        return codes
    return np.digitize(values, np.histogram_bin_edges(values, MIG_BINS)[1:-1])
