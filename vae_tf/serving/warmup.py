"""Requests that TensorFlow Serving replays as it loads a version, so that no user waits."""

from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

from vae_tf.serving.manifest import Manifest

FILE = Path("assets.extra", "tf_serving_warmup_requests")


def write_warmup_requests(export: Path) -> None:
    """One request for each signature. The values are made up: no real example is stored."""
    (graph,) = SavedModel.FromString((export / "saved_model.pb").read_bytes()).meta_graphs
    known = {"n": 1, "level": 0.9, "condition": next(iter(Manifest.read(export).classes), "")}
    image_file = tf.io.encode_png(tf.zeros([8, 8, 3], tf.uint8)).numpy()
    with tf.io.TFRecordWriter(str(export / FILE)) as writer:
        for name, signature in sorted(graph.signature_def.items()):
            if name.startswith("__"):
                continue
            log = PredictionLog()
            request = log.predict_log.request
            request.model_spec.signature_name = name
            values = known | ({"x": image_file} if name.endswith("_bytes") else {})
            for key, tensor in signature.inputs.items():
                dtype = tf.as_dtype(tensor.dtype)
                shape = [abs(dimension.size) for dimension in tensor.tensor_shape.dim]
                blank = {tf.string: "", tf.float64: np.nan}.get(dtype, 0)
                filled = np.full(shape, values.get(key, blank), dtype.as_numpy_dtype)
                request.inputs[key].CopyFrom(tf.make_tensor_proto(filled, dtype))
            writer.write(log.SerializeToString())
