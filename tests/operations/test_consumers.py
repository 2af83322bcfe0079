"""The export, in the hands of programs that know nothing of vae-tf."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tensorflow as tf
from operating import bars
from tensorflow_serving.apis.prediction_log_pb2 import PredictionLog

import vae_tf


def check_warmup_requests(export):
    signatures, called = tf.saved_model.load(export).signatures, set()
    for record in tf.data.TFRecordDataset(f"{export}/assets.extra/tf_serving_warmup_requests"):
        request = PredictionLog.FromString(record.numpy()).predict_log.request
        inputs = {name: tf.constant(tf.make_ndarray(each)) for name, each in request.inputs.items()}
        assert signatures[request.model_spec.signature_name](**inputs)
        called.add(request.model_spec.signature_name)
    assert called == set(signatures)
    with pytest.raises(tf.errors.InvalidArgumentError, match="n must be between"):
        signatures["sample"](n=tf.constant(2**31 - 1), seed=tf.constant(0))


def test_each_signature_answers_its_warmup_request(bars_run):
    check_warmup_requests(bars_run["export"])


@pytest.mark.slow
def test_each_signature_of_a_table_answers_its_warmup_request(table_run):
    check_warmup_requests(table_run["export"])


@pytest.mark.slow
def test_saved_model_cli_scores_as_python_does(bars_run, tmp_path):
    np.save(tmp_path / "x.npy", images := bars(3)[..., None])
    line = [Path(sys.executable).with_name("saved_model_cli"), "run", "--dir", bars_run["export"]]
    line += ["--tag_set", "serve", "--signature_def", "score", "--inputs", "x=x.npy"]
    subprocess.run([*line, "--outdir", "out"], cwd=tmp_path, check=True)
    expected = vae_tf.load(bars_run["export"]).score(images)["score"]
    assert np.allclose(np.load(tmp_path / "out/score.npy"), expected, atol=1e-3)


@pytest.mark.slow
def test_the_c_library_runs_every_warmup_request(bars_run, table_run, tmp_path):
    """As TensorFlow Serving does: through the C++ loader and a session, with no Python."""
    prefix = Path(os.environ.get("VAE_TF_LIBTENSORFLOW", "absent"))
    if not (prefix / "lib/libtensorflow.so").exists() or not shutil.which("cc"):
        pytest.skip("needs cc, and VAE_TF_LIBTENSORFLOW: a folder with include/ and lib/")
    program, libraries = tmp_path / "run_signature", prefix / "lib"
    line = ["cc", Path(__file__).with_name("run_signature.c"), "-o", program, f"-I{prefix}/include"]
    line += [f"-L{libraries}", f"-Wl,-rpath,{libraries}", "-ltensorflow"]
    subprocess.run([*line, "-ltensorflow_framework", "-Wl,--allow-shlib-undefined"], check=True)
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    for export in (bars_run["export"], table_run["export"]):
        (graph,) = SavedModel.FromString(Path(export, "saved_model.pb").read_bytes()).meta_graphs
        signatures = tf.saved_model.load(export).signatures
        for record in tf.data.TFRecordDataset(f"{export}/assets.extra/tf_serving_warmup_requests"):
            request = PredictionLog.FromString(record.numpy()).predict_log.request
            definition = graph.signature_def[name := request.model_spec.signature_name]
            inputs, arguments = {}, []
            for key, proto in request.inputs.items():
                inputs[key] = tf.constant(array := tf.make_ndarray(proto))
                content = array.item() if array.dtype == object else array.tobytes()
                (file := tmp_path / key).write_bytes(content)
                shape = ",".join(map(str, array.shape))
                arguments += [definition.inputs[key].name, str(proto.dtype), shape, file]
            outputs = signatures[name](**inputs)
            key = min(key for key, each in outputs.items() if each.dtype.is_floating)
            done = subprocess.run(
                [program, export, definition.outputs[key].name, *arguments],
                stdout=subprocess.PIPE,
                check=True,
                env={"TF_CPP_MIN_LOG_LEVEL": "2"},
            )
            expected = outputs[key].numpy().ravel()
            found = np.frombuffer(done.stdout, expected.dtype)
            assert np.allclose(found, expected, rtol=1e-3, atol=1e-3, equal_nan=True), name


@pytest.mark.slow
def test_spark_scores_as_python_does(command, table_run, table_file, tmp_path):
    pytest.importorskip("pyspark", reason="needs pyspark and Java")
    command("promote", "machines", store=shutil.copytree(table_run["store"], tmp_path / "mlruns"))
    pd.read_csv(table_file, nrows=50).to_parquet(tmp_path / "rows.parquet")
    # The how-to of docs/distributed.md.
    script = """
import json
import mlflow
from pyspark.sql import SparkSession, functions

spark = SparkSession.builder.master("local[1]").config("spark.ui.enabled", "false").getOrCreate()
score = mlflow.pyfunc.spark_udf(
    spark,
    "models:/vae-tf@champion",
    result_type="score double, is_anomaly boolean",
    params={"endpoint": "score"},
)
rows = spark.read.parquet("rows.parquet")
scored = rows.withColumn("result", score(functions.struct("*")))
print(json.dumps([row.result.score for row in scored.orderBy("unit").collect()]))
"""
    environment = {
        "MLFLOW_TRACKING_URI": "sqlite:///mlruns/mlflow.db",
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_LOCAL_IP": "127.0.0.1",
    }
    printed = subprocess.check_output(
        [sys.executable, "-c", script], cwd=tmp_path, env=os.environ | environment, text=True
    )
    expected = vae_tf.load(table_run["export"]).score(pd.read_parquet(tmp_path / "rows.parquet"))
    assert np.allclose(json.loads(printed.splitlines()[-1]), expected["score"], atol=1e-2)
