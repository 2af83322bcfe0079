"""How like the real rows synthetic rows are, and whether they are too like them.

Frames hold raw values: float64 with NaN, or text with "". Shape and trend follow SDMetrics.
"""

import itertools
from collections.abc import Sequence

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from vae_tf.schema import Column

TREND_BINS = 10
# Wide tables are judged on a seeded sample of their pairs of columns.
MOST_PAIRS = 500
# Boosted trees take at most 255 categories a column.
MOST_CATEGORIES = 250


def shape_error(real: pd.DataFrame, synthetic: pd.DataFrame, columns: Sequence[Column]) -> float:
    """The mean Kolmogorov-Smirnov (numbers) or total-variation distance of the columns."""

    def distance(column: Column) -> float:
        pair = real[column.name], synthetic[column.name]
        if column.marginal is None:
            return _total_variation(*_codes(*pair, column))
        a, b = (np.sort(values.dropna()) for values in pair)
        if not (len(a) and len(b)):
            return float(len(a) != len(b))
        points = np.concatenate([a, b])
        gaps = np.searchsorted(a, points, "right") / len(a) - np.searchsorted(
            b, points, "right"
        ) / len(b)
        return float(np.abs(gaps).max())

    return float(np.mean([distance(column) for column in columns]))


def trend_error(real: pd.DataFrame, synthetic: pd.DataFrame, columns: Sequence[Column]) -> float:
    """The mean over pairs of half the gap in correlation, or the joint table's total variation."""
    pairs = list(itertools.combinations(columns, 2))
    chosen = np.random.default_rng(0).permutation(len(pairs))[:MOST_PAIRS]
    codes = {
        column.name: _codes(real[column.name], synthetic[column.name], column) for column in columns
    }

    def distance(first: Column, second: Column) -> float:
        if first.marginal and second.marginal:
            a, b = (
                _correlation(frame[first.name], frame[second.name]) for frame in (real, synthetic)
            )
            return abs(a - b) / 2
        size = 1 + max(part.max() for part in codes[second.name])
        return _total_variation(
            *(a * size + b for a, b in zip(codes[first.name], codes[second.name], strict=True))
        )

    return float(np.mean([distance(*pairs[index]) for index in chosen] or [0]))


def association(frame: pd.DataFrame, columns: Sequence[Column]) -> np.ndarray:
    """Pearson's r between numbers, and otherwise Cramér's V."""
    codes = [_codes(frame[column.name], frame[column.name], column)[0] for column in columns]
    matrix = np.eye(len(columns))
    for (i, first), (j, second) in itertools.combinations(enumerate(columns), 2):
        if first.marginal and second.marginal:
            matrix[i, j] = matrix[j, i] = _correlation(frame[first.name], frame[second.name])
            continue
        counts = np.zeros((codes[i].max() + 1, codes[j].max() + 1))
        np.add.at(counts, (codes[i], codes[j]), 1)
        squared = np.sum(counts**2 / np.outer(counts.sum(1), counts.sum(0))) - 1
        matrix[i, j] = matrix[j, i] = np.sqrt(max(squared, 0) / max(min(counts.shape) - 1, 1))
    return matrix


def detector_auc(real: pd.DataFrame, synthetic: pd.DataFrame, columns: Sequence[Column]) -> float:
    """Of boosted trees telling synthetic rows from real ones, cross-validated; 0.5 is ideal."""
    from sklearn.ensemble import HistGradientBoostingClassifier
    from sklearn.model_selection import StratifiedKFold, cross_val_score

    both = pd.concat([real, synthetic], ignore_index=True)
    features = np.stack([_as_feature(both[column.name], column) for column in columns], axis=1)
    is_category = [not column.numeric for column in columns]
    trees = HistGradientBoostingClassifier(
        categorical_features=is_category,
        early_stopping=True,
        min_samples_leaf=min(20, len(real) // 6),
        random_state=0,
    )
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    is_synthetic = np.arange(len(both)) >= len(real)
    # On so few rows threads gain nothing, and on a busy machine their waiting costs many seconds.
    with threadpool_limits(1, "openmp"):
        scores = cross_val_score(trees, features, is_synthetic, cv=folds, scoring="roc_auc")
    return float(scores.mean())


def copy_share(rows: pd.DataFrame, training: pd.DataFrame) -> float:
    """The share of `rows` that equal a training row in every column."""
    hashes, known = (pd.util.hash_pandas_object(frame, index=False) for frame in (rows, training))
    return float(hashes.isin(known).mean())


def closest_distances(
    rows: pd.DataFrame, training: pd.DataFrame, columns: Sequence[Column]
) -> np.ndarray:
    """To each row's nearest training row: numbers standardised, and 1 for another category."""
    from sklearn.neighbors import NearestNeighbors

    both = pd.concat([rows, training], ignore_index=True)
    parts = []
    for column in columns:
        if column.marginal:
            parts.append(np.nan_to_num(column.marginal.standardise(both[[column.name]].to_numpy())))
        else:
            codes = _ranks(both[column.name]).clip(max=32)
            parts.append(np.eye(codes.max() + 1)[codes] / np.sqrt(2))
    points = np.hstack(parts, dtype=np.float32)
    search = NearestNeighbors(n_neighbors=1, algorithm="brute").fit(points[len(rows) :])
    return search.kneighbors(points[: len(rows)])[0][:, 0]


def _codes(real: pd.Series, synthetic: pd.Series, column: Column) -> tuple[np.ndarray, np.ndarray]:
    """Shared small integers for both: categories, or equal-width bins. A gap is a value too."""
    both = pd.concat([real, synthetic], ignore_index=True)
    if column.marginal and real.notna().any():
        edges = np.histogram_bin_edges(real.dropna(), TREND_BINS)[1:-1]
        both = pd.Series(np.where(both.isna(), -1, np.digitize(both, edges)))
    codes = pd.factorize(both, use_na_sentinel=False)[0]
    return codes[: len(real)], codes[len(real) :]


def _total_variation(a: np.ndarray, b: np.ndarray) -> float:
    shares = [pd.Series(part).value_counts(normalize=True) for part in (a, b)]
    return float(shares[0].sub(shares[1], fill_value=0).abs().sum() / 2)


def _correlation(a: pd.Series, b: pd.Series) -> float:
    with np.errstate(all="ignore"):
        return float(np.nan_to_num(a.corr(b, min_periods=2)))


def _ranks(values: pd.Series) -> np.ndarray:
    """0 for the commonest value, 1 for the next, and so on."""
    return values.value_counts(dropna=False).index.get_indexer(values)


def _as_feature(values: pd.Series, column: Column) -> np.ndarray:
    if column.numeric and values.notna().any():
        return values.to_numpy(float)
    return _ranks(values).clip(max=MOST_CATEGORIES)
