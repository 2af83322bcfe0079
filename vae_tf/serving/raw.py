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
        if not self.names:
            numbers = tf.reshape(inputs["x"], [-1, math.prod(self.shape)])
            return self._shaped(self.codec.to_model(numbers, None))
        numbers, texts = (
            tf.stack([inputs[self.names[column.name]] for column in kind], axis=1) if kind else None
            for kind in (self.codec.numeric, self.codec.textual)
        )
        return self._shaped(self.codec.to_model(numbers, texts))

    def to_raw(self, values: tf.Tensor) -> Tensors:
        """Images come back as float32 in [0, 1]."""
        if self.codec is None:
            x = tf.reshape(values, [-1, *self.shape])
            return {"x": x if isinstance(self.schema, Images) else tf.cast(x, tf.float64)}
        numbers, texts = self._decode(values)
        if not self.names:
            return {"x": tf.reshape(numbers, [-1, *self.shape])}
        outputs: Tensors = {}
        for kind, matrix in ((self.codec.numeric, numbers), (self.codec.textual, texts)):
            names = [self.names[column.name] for column in kind]
            outputs |= dict(zip(names, tf.unstack(matrix, len(names), axis=1), strict=True))
        return outputs

    def fill(self, inputs: Mapping[str, tf.Tensor], x: tf.Tensor, values: tf.Tensor) -> Tensors:
        """`values` where the model values `x` are missing, and elsewhere `inputs` untouched."""
        filled = self.to_raw(tf.where(tf.math.is_nan(x), values, x))
        if isinstance(self.schema, Images):
            return filled
        return {
            name: tf.where(_is_gap(inputs[name]), filled[name], inputs[name]) for name in filled
        }

    def _shaped(self, values: tf.Tensor) -> tf.Tensor:
        return tf.ensure_shape(values, [None, *self.schema.shape])


def _is_gap(cells: tf.Tensor) -> tf.Tensor:
    return cells == "" if cells.dtype == tf.string else tf.math.is_nan(cells)
