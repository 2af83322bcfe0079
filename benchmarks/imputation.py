"""Hide 30% of the cells at random, train on what is left, and fill that same table."""

import warnings
from collections.abc import Iterator
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor
from sklearn.experimental import enable_iterative_imputer  # noqa: F401
from sklearn.impute import IterativeImputer

from .harness import adult, data, print_table, run_command, scratch, train

SEED, HIDDEN, LEVEL = 0, 0.3, 0.9
# Categories are coded below this, which tells the forest to classify them.
FIRST_CODE = -10_000


def main() -> None:
    tables = {
        "red wine": pd.read_csv(data("tables/winequality-red.csv"), sep=";"),
        "white wine": pd.read_csv(data("tables/winequality-white.csv"), sep=";"),
        "penguins": pd.read_csv(data("tables/penguins.csv")),
        "Adult": adult("data"),
    }

    def rows() -> Iterator[tuple]:
        ratios = []
        for name, truth in tables.items():
            gappy = truth.mask(np.random.default_rng(SEED).random(truth.shape) < HIDDEN)
            gappy.to_csv(file := scratch() / f"{name}.csv", index=False)
            run = train(file)
            plain, ours = (
                _filled(run.id, file, *options)
                for options in (["--no-refit"], ["--interval", LEVEL])
            )
            errors = [_error(truth, gappy, filled) for filled in (ours, plain, _forest(gappy))]
            ratios.append((errors[0] / errors[2], errors[1] / errors[2]))
            figures = [f"{error:.3f}" for error in errors]
            yield name, *figures, f"{ratios[-1][0]:.2f}", f"{_coverage(truth, gappy, ours):.1%}"
        refitted, plain = np.mean(ratios, axis=0)
        yield "**mean ratio**", "", f"{plain:.2f}", "", f"**{refitted:.2f}**", ""

    header = (
        "error",
        "vae-tf",
        "with `--no-refit`",
        "iterative forest",
        "ratio",
        "90% intervals cover",
    )
    print_table(header, rows())


def _filled(*arguments: object) -> pd.DataFrame:
    output = scratch() / "filled.csv"
    run_command("impute", *arguments, "-o", output)
    return pd.read_csv(output)


def _error(truth: pd.DataFrame, gappy: pd.DataFrame, filled: pd.DataFrame) -> float:
    """The mean over hidden cells of the standardised squared error, or of a wrong category."""
    numbers = truth.select_dtypes("number")
    errors = (filled[truth.columns] != truth).astype(float)
    errors[numbers.columns] = (filled[numbers.columns] - numbers) ** 2 / numbers.var()
    return float(errors.to_numpy()[gappy.isna() & truth.notna()].mean())


def _coverage(truth: pd.DataFrame, gappy: pd.DataFrame, filled: pd.DataFrame) -> float:
    inside = [
        truth[name].between(filled[f"{name}_lower"], filled[f"{name}_upper"])[
            gappy[name].isna() & truth[name].notna()
        ]
        for name in truth
        if f"{name}_lower" in filled
    ]
    return float(pd.concat(inside).mean())


class Forest(BaseEstimator):
    """Extra trees that classify a categorical column and regress any other."""

    def fit(self, x: np.ndarray, y: np.ndarray) -> Self:
        trees = ExtraTreesClassifier if y.max() <= FIRST_CODE else ExtraTreesRegressor
        self.trees_ = trees(100, n_jobs=-1, random_state=SEED).fit(x, y)
        return self

    def predict(self, x: np.ndarray) -> np.ndarray:
        # The imputer keeps every forest, which on Adult would take tens of gigabytes.
        trees, self.trees_ = self.trees_, None
        return trees.predict(x)


def _forest(gappy: pd.DataFrame) -> pd.DataFrame:
    numbers = gappy.select_dtypes("number")
    coded, categories = (numbers - numbers.mean()) / numbers.std(), {}
    for name in gappy.columns.difference(numbers.columns):
        codes, categories[name] = pd.factorize(gappy[name])
        coded[name] = np.where(codes < 0, np.nan, FIRST_CODE - codes)
    with warnings.catch_warnings(action="ignore"):
        imputer = IterativeImputer(Forest(), max_iter=5, tol=0, random_state=SEED)
        filled = imputer.set_output(transform="pandas").fit_transform(coded)
    filled[numbers.columns] = filled[numbers.columns] * numbers.std() + numbers.mean()
    for name, values in categories.items():
        filled[name] = values[(FIRST_CODE - filled[name]).astype(int)]
    return filled
