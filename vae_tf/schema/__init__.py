"""What the data is. Saved with the model, and importable without TensorFlow."""

from vae_tf.schema.description import Column, Images, Kind, Schema, Table, Vectors, parse_schema
from vae_tf.schema.marginal import MIN_COUNT, Marginal

__all__ = [
    "MIN_COUNT",
    "Column",
    "Images",
    "Kind",
    "Marginal",
    "Schema",
    "Table",
    "Vectors",
    "parse_schema",
]
