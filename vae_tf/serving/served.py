"""An export at work from Python, on arrays and DataFrames. It needs neither Keras nor TFP."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from vae_tf.errors import InputError
from vae_tf.schema import Images, Table, cells, pixels
from vae_tf.serving.calls import Arrays, Calls, count_rows, generator, joined, select
from vae_tf.serving.manifest import newest_version
from vae_tf.serving.results import check_rate, filled_like, reasons

# A DataFrame, an array, or for images a list of paths or encoded files.
Data: TypeAlias = pd.DataFrame | np.ndarray | Sequence
SAMPLES_PER_CALL = 16
SCORE_COLUMNS = ("score", "is_anomaly", "p_value", "log_likelihood")


def load(export: str | os.PathLike) -> "Served":
    """`export` holds `saved_model.pb`, or numbered versions, of which the newest is taken."""
    return Served(newest_version(Path(export)))


class Served(Calls):
    """Results keep the input's order, and a DataFrame's index.

    A conditional model takes `condition`: a label for each example, or one for all. For a
    DataFrame it defaults to the label's column.
    """

    def embed(self, data: Data, condition: Any = None) -> pd.DataFrame | np.ndarray:
        z = self.call("encode", self.inputs(data, condition))["z"]
        if not isinstance(data, pd.DataFrame):
            return z
        return pd.DataFrame(z, data.index, [f"z{index}" for index in range(z.shape[1])])

    def score(
        self,
        data: Data,
        condition: Any = None,
        *,
        false_alarm_rate: float | None = None,
        explain: int = 0,
        only_anomalies: bool = False,
    ) -> pd.DataFrame:
        """`explain` adds that many of a table's columns that are most off, with expected values:
        for every row, or with `only_anomalies` for the flagged ones, which is much quicker.
        """
        if false_alarm_rate is not None:
            check_rate(false_alarm_rate, self.manifest.calibration_rows)
        inputs = self.inputs(data, condition)
        scores = pd.DataFrame(self.call("score", inputs), columns=SCORE_COLUMNS)
        if false_alarm_rate is not None:
            scores["is_anomaly"] = scores["p_value"] <= false_alarm_rate
        if explain > 0 and isinstance(self.schema, Table):
            chosen = np.flatnonzero(scores["is_anomaly"] | (not only_anomalies))
            # At least one row, from which the columns follow.
            outputs = self.call("explain", select(inputs, chosen if len(chosen) else np.array([0])))
            expected = self.frame(outputs, "expected__")
            found = pd.DataFrame(reasons(outputs["contributions"], expected, self.schema, explain))
            scores = scores.join(found[: len(chosen)].set_axis(chosen))
        return scores.set_axis(data.index) if isinstance(data, pd.DataFrame) else scores

    def heat_map(self, data: Data, condition: Any = None) -> np.ndarray:
        """How far each pixel or column is from what the model expects there, in nats."""
        return self.call("explain", self.inputs(data, condition))["contributions"]

    def reconstruct(self, data: Data, condition: Any = None) -> pd.DataFrame | np.ndarray:
        examples = self._examples(self.call("reconstruct", self.inputs(data, condition)))
        if isinstance(data, pd.DataFrame) and isinstance(examples, pd.DataFrame):
            return examples.set_axis(data.index)
        return examples

    def impute(
        self, data: Data, condition: Any = None, *, mask: np.ndarray | None = None
    ) -> pd.DataFrame | np.ndarray:
        """Fills the missing cells, or the pixels where `mask` is true, and changes nothing else."""
        inputs = self.inputs(data, condition)
        if isinstance(self.schema, Images):
            return self.call("impute", inputs | {"mask": _pixel_mask(mask, inputs["x"])})["x"]
        return self._like(data, inputs, self.call_on_gaps("impute", inputs))

    def impute_interval(
        self, data: Data, level: float = 0.9, condition: Any = None
    ) -> tuple[pd.DataFrame | np.ndarray, ...]:
        """The data filled with the lower ends, and with the upper ends, of central intervals."""
        inputs = self.inputs(data, condition)
        outputs = self.draw_gaps(inputs, level, 0)
        return tuple(self._like(data, inputs, outputs, side) for side in ("lower__", "upper__"))

    def impute_draws(
        self, data: Data, draws: int, condition: Any = None, *, seed: int = 0
    ) -> list[pd.DataFrame | np.ndarray]:
        """Multiple imputation: the data completed at random, `draws` times."""
        inputs, seeds = self.inputs(data, condition), _draw_seeds(seed, draws)
        return [self._like(data, inputs, self.draw_gaps(inputs, 0.5, each)) for each in seeds]

    def draw_with_interval(
        self, data: Data, level: float, condition: Any, seed: int
    ) -> list[pd.DataFrame | np.ndarray]:
        """The first of `impute_draws`, and an interval's two ends from the same inference."""
        inputs = self.inputs(data, condition)
        outputs = self.draw_gaps(inputs, level, *_draw_seeds(seed, 1))
        return [self._like(data, inputs, outputs, part) for part in ("", "lower__", "upper__")]

    def sample(
        self, n: int, *, seed: int = 0, given: Mapping[str, Any] | None = None, gaps: bool = True
    ) -> pd.DataFrame | np.ndarray:
        """`given` fixes categorical columns or a conditional model's label."""
        return self._examples(joined(self.sample_in_parts(n, seed, given or {}, gaps)))

    def decode(self, z: Any, condition: Any = None) -> pd.DataFrame | np.ndarray:
        z = self._latents(z)
        return self._examples(self.call("decode", {"z": z} | self._condition(condition, len(z))))

    def log_prior(self, z: Any) -> np.ndarray:
        return self.call("log_prior", {"z": self._latents(z)})["log_prob"]

    def inputs(self, data: Data, condition: Any = None) -> Arrays:
        """The user's examples as the signatures take them."""
        label = self.manifest.condition_name
        if condition is None and isinstance(data, pd.DataFrame) and label in data:
            condition = data[label]
        if isinstance(self.schema, Table):
            frame = cells.conform(data, self.schema)
            if names := self.manifest.signature_names:
                inputs = {names[name]: column.to_numpy() for name, column in frame.items()}
            else:
                shape = self.schema.array_shape or ()
                inputs = {"x": frame.to_numpy(np.float64).reshape(len(frame), *shape)}
        elif not isinstance(self.schema, Images):
            inputs = {"x": np.asarray(data, np.float64)}
        elif len(data) and isinstance(next(iter(data)), str | bytes | os.PathLike):
            files = (file if isinstance(file, bytes) else Path(file) for file in data)
            inputs = {"x": np.stack([pixels.decode(file, self.schema) for file in files])}
        else:
            inputs = {"x": pixels.conform(np.asarray(data), self.schema)}
        return inputs | self._condition(condition, count_rows(inputs))

    def draw_gaps(self, inputs: Arrays, level: float, seed: int) -> Arrays:
        if "impute_draw" not in self.saved_model.signatures:
            raise InputError("intervals and multiple imputations need a model of a table")
        if not 0 < level < 1:
            raise InputError(f"an interval's level lies between 0 and 1, like 0.9; not {level}")
        return self.call_on_gaps(
            "impute_draw", inputs, level=np.float32(level), seed=np.int32(seed)
        )

    def sample_in_parts(self, n: int, seed: int, given: Mapping[str, Any], gaps: bool) -> Any:
        """Yields the outputs of one `sample` call after another."""
        if n < 1:
            raise InputError(f"the number of samples must be at least 1, not {n}")
        given, random, classes = dict(given), generator(seed), self.manifest.classes
        label = given.pop(self.manifest.condition_name or "", None)
        template = self._template(given, label) if given else {}
        at_once = min(self.manifest.max_samples, SAMPLES_PER_CALL * self.manifest.batch_rows)
        for start in range(0, n, at_once):
            rows = min(at_once, n - start)
            request = {"n": np.int32(rows), "seed": random.integers(2**31, dtype=np.int32)}
            labels = label
            if classes and label is None:
                labels = random.choice(classes, rows, p=self.manifest.class_shares)
            condition = self._condition(labels, rows)
            outputs = self.run(
                "sample_given" if given else "sample", condition | template | request
            )
            if not gaps and "impute_draw" in self.saved_model.signatures:
                filled = self.draw_gaps(outputs | condition, 0.5, int(random.integers(1, 2**31)))
                outputs = {name: filled[name] for name in outputs}
            yield outputs | condition

    def frame(self, outputs: Arrays, prefix: str = "") -> pd.DataFrame:
        """A table's raw values among a signature's outputs, under the user's names."""
        assert isinstance(self.schema, Table)
        if names := self.manifest.signature_names:
            return pd.DataFrame({name: outputs[prefix + safe] for name, safe in names.items()})
        x = outputs[prefix + "x"]
        return pd.DataFrame(x.reshape(len(x), -1), columns=[c.name for c in self.schema.modelled])

    def _examples(self, outputs: Arrays) -> pd.DataFrame | np.ndarray:
        if not self.manifest.signature_names:
            return outputs["x"]
        assert isinstance(self.schema, Table)
        frame = cells.present(self.frame(outputs), self.schema)
        if "condition" in outputs:
            frame[self.manifest.condition_name] = outputs["condition"]
        return frame

    def _like(
        self, data: Data, inputs: Arrays, outputs: Arrays, prefix: str = ""
    ) -> pd.DataFrame | np.ndarray:
        if not isinstance(self.schema, Table):
            return outputs[prefix + "x"]
        filled = self.frame(outputs, prefix)
        if isinstance(data, pd.DataFrame):
            return filled_like(data, self.frame(inputs), filled, self.schema)
        return filled.to_numpy().reshape(np.shape(data))

    def _condition(self, labels: Any, rows: int) -> Arrays:
        name, classes = self.manifest.condition_name, self.manifest.classes
        if not classes:
            return {}
        if labels is None:
            raise InputError(f"this model is conditional, and needs each example's {name!r}")
        labels = np.broadcast_to(np.asarray(labels).astype(str), rows)
        if unknown := sorted(set(labels.tolist()) - set(classes)):
            raise InputError(f"{name} = {unknown[0]!r} is none of {cells.quoted(classes)}")
        return {"condition": labels.astype(object)}

    def _template(self, given: Mapping[str, Any], label: Any) -> Arrays:
        """One row that holds the given categories and is otherwise missing."""
        columns = self.schema.modelled if isinstance(self.schema, Table) else ()
        options = {column.name: column.levels for column in columns if column.levels}
        if "sample_given" not in self.saved_model.signatures:
            options = {}
        if unknown := [name for name in given if name not in options]:
            usable = [*options, *filter(None, [self.manifest.condition_name])]
            raise InputError(
                f"cannot sample given {unknown[0]!r}, which is no categorical column or condition "
                f"of this model; those are: {cells.quoted(usable)}"
            )
        if self.manifest.classes and label is None:
            raise InputError(
                f"this model is conditional: give {self.manifest.condition_name!r} too"
            )
        row = pd.DataFrame([{column.name: given.get(column.name) for column in columns}])
        template = self.inputs(row, label)
        for name, value in self.frame(template).iloc[0][list(given)].items():
            if value not in options[name]:
                known = cells.quoted(options[name])
                raise InputError(f"{name} = {given[name]!r} is none of the model's values: {known}")
        return template

    def _latents(self, z: Any) -> np.ndarray:
        z = np.asarray(z, np.float32)
        if z.shape[1:] != (self.manifest.latent_size,):
            raise InputError(f"z must have shape [n, {self.manifest.latent_size}], not {z.shape}")
        return z


def _draw_seeds(seed: int, draws: int) -> list[int]:
    """Never 0, under which all rows would share their noise."""
    return generator(seed).integers(1, 2**31, draws).tolist()


def _pixel_mask(mask: np.ndarray | None, x: np.ndarray) -> np.ndarray:
    if mask is None:
        raise InputError("imputing images needs a mask that is true at the pixels to fill")
    mask = np.asarray(mask, bool)
    if mask.shape in (x.shape[1:3], x.shape[:3]):
        mask = mask[..., None]
    try:
        return np.broadcast_to(mask, x.shape)
    except ValueError:
        raise InputError(f"a mask of shape {mask.shape} does not fit images {x.shape}") from None
