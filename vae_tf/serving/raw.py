"""An example as the signatures take and give it, to model values and back."""

import math
from collections.abc import Mapping

import tensorflow as tf

from vae_tf.inputs import model_values
from vae_tf.schema import Images, Schema, Table
from vae_tf.schema.codec import Codec
from vae_tf.serving.manifest import has_named_columns, signature_names

Tensors = dict[str, tf.Tensor]


class RawExamples:
    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self.codec = Codec(schema) if isinstance(schema, Table) else None
        if self.codec:
            # Traced once, as most signatures use it and some do so several times.
            values = [tf.TensorSpec([None, *schema.shape])]
            self._decode = tf.function(self.codec.to_raw, values, autograph=False)
        self.names: dict[str, str] = {}
        if isinstance(schema, Table) and has_named_columns(schema):
            self.names = signature_names(schema)
            self.specs = {
                self.names[column.name]: ([None], tf.float64 if column.numeric else tf.string)
                for column in schema.modelled
            }
        else:
            self.shape = getattr(schema, "array_shape", None) or schema.shape
            dtype = tf.uint8 if isinstance(schema, Images) else tf.float64
            self.specs = {"x": ([None, *self.shape], dtype)}

    def to_model(self, inputs: Mapping[str, tf.Tensor]) -> tf.Tensor:
        if self.codec is None:
            return model_values(inputs["x"], self.schema)
        values = self.codec.to_model(*self._matrices(inputs))
        return tf.ensure_shape(values, [None, *self.schema.shape])

    def to_raw(self, values: tf.Tensor) -> Tensors:
        """Images come back as float32 in [0, 1]."""
        if self.codec is None:
            x = tf.reshape(values, [-1, *self.shape])
            return {"x": x if isinstance(self.schema, Images) else tf.cast(x, tf.float64)}
        return self._columns(*self._decode(values))

    def fill(self, inputs: Mapping[str, tf.Tensor], x: tf.Tensor, values: tf.Tensor) -> Tensors:
        """`values` where the model values `x` are missing, and elsewhere `inputs` untouched."""
        values = tf.where(tf.math.is_nan(x), values, x)
        if isinstance(self.schema, Images):
            return self.to_raw(values)
        if self.codec is None:
            return {"x": tf.where(_is_gap(inputs["x"]), self.to_raw(values)["x"], inputs["x"])}
        # On whole matrices, as operations for each column make a wide table's graph huge.
        pairs = zip(self._matrices(inputs), self._decode(values), strict=True)
        return self._columns(*(b if a is None else tf.where(_is_gap(a), b, a) for a, b in pairs))

    def _matrices(self, inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor | None]:
        """A table's numbers and its text, as the codec takes them."""
        if not self.names:
            return [tf.reshape(inputs["x"], [-1, math.prod(self.shape)]), None]
        by_kind = ([inputs[name] for name in names] for names in self._names_by_kind())
        return [tf.stack(columns, axis=1) if columns else None for columns in by_kind]

    def _columns(self, *matrices: tf.Tensor) -> Tensors:
        if not self.names:
            return {"x": tf.reshape(matrices[0], [-1, *self.shape])}
        outputs: Tensors = {}
        for names, matrix in zip(self._names_by_kind(), matrices, strict=True):
            outputs |= dict(zip(names, tf.unstack(matrix, len(names), axis=1), strict=True))
        return outputs

    def _names_by_kind(self) -> list[list[str]]:
        assert self.codec
        kinds = self.codec.numeric, self.codec.textual
        return [[self.names[column.name] for column in kind] for kind in kinds]


def _is_gap(cells: tf.Tensor) -> tf.Tensor:
    return cells == "" if cells.dtype == tf.string else tf.math.is_nan(cells)
