import base64
import io
import json
import os
import shutil
import socket
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
from operating import PATIENCE, VAE_TF, answers, bars, free_port, running, serving, wait_until
from PIL import Image

import vae_tf
from vae_tf.serving.requests import Endpoint, Responder

pytestmark = pytest.mark.xdist_group("http")
TEMPERATURE = "Temperature (°C)"


@pytest.fixture(scope="module")
def url(table_run):
    with serving("serve", "machines", "--store", table_run["store"]) as (server, url):
        yield url
    assert server.returncode == 0


@pytest.fixture(scope="module")
def records(table_file):
    rows = json.loads(pd.read_csv(table_file, nrows=5).to_json(orient="records"))
    rows[1][TEMPERATURE] = None
    return rows


def post(url, **body):
    return requests.post(f"{url}/invocations", json=body, timeout=PATIENCE)


def ask(url, records, endpoint, **params):
    answer = post(url, dataframe_records=records, params={"endpoint": endpoint, **params})
    assert answer.ok, answer.text
    return answer.json(parse_constant=pytest.fail)["predictions"]


def test_scores_agree_with_python_under_concurrent_requests(url, records, table_run):
    assert requests.get(f"{url}/ping", timeout=PATIENCE).ok
    served = vae_tf.load(table_run["export"])
    assert set(served.saved_model.signatures) <= set(get_args(Endpoint))
    expected = served.score(pd.DataFrame(records))
    with ThreadPoolExecutor(5) as clients:
        scores = [row for (row,) in clients.map(lambda row: ask(url, [row], "score"), records)]
    assert [row["unit"] for row in scores] == [row["unit"] for row in records]
    assert [row["score"] for row in scores] == pytest.approx(expected["score"].tolist(), abs=1e-2)
    assert [row["is_anomaly"] for row in scores] == expected["is_anomaly"].tolist()


def test_every_signature_of_a_table_is_reachable(url, records):
    encoded = ask(url, records, "encode")
    assert post(url, dataframe_records=records).json()["predictions"] == encoded
    assert [row["z0"] for row in ask(url, records, "embed")] == [row["z"][0] for row in encoded]
    rebuilt = ask(url, records, "reconstruct")
    assert ask(url, encoded, "decode") == rebuilt and rebuilt[0]["voltage"] == 230
    assert all(row["log_prob"] < 1e3 for row in ask(url, encoded, "log_prior"))
    assert ask(url, records, "explain", reasons=1)[0]["reason_1"] in records[0]
    filled = ask(url, records, "impute")[1]
    assert 20 < filled[TEMPERATURE] < 90 and filled["note"] == records[1]["note"]
    drawn = ask(url, records, "impute_draw", level=0.99)[1]
    assert drawn[f"lower__{TEMPERATURE}"] < filled[TEMPERATURE] < drawn[f"upper__{TEMPERATURE}"]
    samples = ask(url, [], "sample", n=100, seed=3)
    assert samples == ask(url, [], "sample", n=100, seed=3) != ask(url, [], "sample", n=100)
    assert None in [row[TEMPERATURE] for row in samples]
    assert [row["site"] for row in ask(url, [{"site": "=1+1"}], "sample_given", n=3)] == [
        "=1+1"
    ] * 3


def test_takes_each_of_mlflows_forms_of_input(url, records):
    frame, expected = pd.DataFrame(records, dtype=object), ask(url, records, "encode")
    for body in (
        {"dataframe_split": frame.to_dict("split")},
        {"instances": records},
        {"inputs": records},
        {"inputs": frame.to_dict("list")},
    ):
        assert post(url, **body).json() == {"predictions": expected}


@pytest.mark.parametrize(
    ("change", "params", "named"),
    [
        ({"pressure": "high"}, {}, "column 'pressure'"),
        ({"site": ["north"]}, {}, "column 'site'"),
        ({}, {"endpoint": "scor"}, "params.endpoint"),
        ({}, {"endpont": "score"}, "params.endpont"),
        ({}, {"endpoint": "sample", "n": 2**31}, "params.n"),
        ({}, {"endpoint": "sample", "n": "many"}, "params.n"),
        ({}, {"seed": -1}, "params.seed"),
        ({}, {"endpoint": "decode"}, "field 'z'"),
        ({"z": [1.0]}, {"endpoint": "log_prior"}, "z must have shape"),
        ({"z": "a"}, {"endpoint": "decode"}, "'z' must hold numbers"),
        ({}, [], "params"),
    ],
)
def test_a_malformed_request_is_refused_by_its_field(url, records, change, params, named):
    answer = post(url, dataframe_records=[records[0] | change], params=params)
    assert answer.status_code == 400 and named in answer.json()["message"].partition("\nError: ")[2]


def test_incomplete_and_oversized_requests_are_refused(url, records):
    for body, words in (
        ({"dataframe_records": [{"site": "north"}]}, "'pressure'"),
        ({"dataframe_records": []}, "no rows"),
        ({"dataframe_records": "rows"}, "list of records"),
        ({"dataframe_records": [{"site": "north"}] * 10_001}, "at most 10,000"),
        ({"params": {"endpoint": "sample"}}, "dataframe_records"),
        ({"inputs": 3}, "inputs"),
    ):
        answer = post(url, **body)
        assert answer.status_code == 400 and words in answer.json()["message"]

    def status(data, **headers):
        return requests.post(
            f"{url}/invocations", data, headers=headers, timeout=PATIENCE
        ).status_code

    assert status(b"{", **{"Content-Type": "application/json"}) == 400
    assert status(b"{}") == 415
    assert status(b" " * (33 * 2**20), **{"Content-Type": "application/json"}) == 413
    assert len(ask(url, records, "score")) == len(records)


def test_a_port_in_use_is_one_message(command, table_run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = ("--port", taken.getsockname()[1])
        refusal = command("serve", "machines", *port, store=table_run["store"], status=2)
    assert "--port" in refusal["error"]


def as_base64(image, **options):
    image.save(file := io.BytesIO(), "png", **options)
    return base64.b64encode(file.getvalue()).decode()


def test_images_come_as_pixels_or_as_files(bars_run, tmp_path):
    responder, images = Responder(vae_tf.load(bars_run["export"])), bars(2)
    responder.warm_up()

    def answer(cells, endpoint, **more):
        return responder.answer(pd.DataFrame({"x": cells, **more}), {"endpoint": endpoint})

    expected = answer(images.tolist(), "score")
    # As a camera stores them: on their side, with a note on how to turn them.
    exif = Image.Exif()
    exif[0x0112] = 6
    files = [as_base64(Image.fromarray(np.rot90(image)), exif=exif) for image in images]
    assert answer(files, "score_bytes").equals(expected)
    assert answer([{"b64": file} for file in files], "score").equals(expected)
    assert responder.answer(images, {"endpoint": "score"}).equals(expected)
    assert np.shape(answer(files, "explain")["contributions"][0]) == (8, 6, 1)
    mask = np.arange(48).reshape(8, 6) < 24
    filled = answer(files, "impute", mask=[mask.tolist()] * 2)["x"][0][..., 0] * 255
    assert np.allclose(filled[~mask], images[0][~mask]) and not np.allclose(filled, images[0])

    Image.fromarray(images[0]).save(on_server := tmp_path / "private.png")
    huge = as_base64(Image.new("1", (8000, 8000)))
    for cell in (str(on_server), "AAAA", huge, [[1, 2], [3]], [1, 2, 3]):
        with pytest.raises(vae_tf.InputError, match="'x'"):
            answer([cell], "score")


@pytest.mark.slow
def test_memory_stays_flat_under_concurrent_load(table_run, records):
    def burst(url):
        # Batches of changing sizes, as each new shape is a chance to trace or to cache.
        batches = [records * (1 + number % 7) for number in range(1000)]
        with ThreadPoolExecutor(8) as clients:
            answered = clients.map(lambda batch: len(ask(url, batch, "score")), batches)
            assert list(answered) == list(map(len, batches))

    with serving("serve", table_run["export"]) as (server, url):
        memory = []
        for _ in range(3):
            burst(url)
            memory.append(psutil.Process(server.pid).memory_info().rss)
    print(memory)
    assert memory[-1] < 1.05 * memory[0]


@pytest.mark.slow
def test_mlflows_own_command_serves_the_champion(command, table_run, records, tmp_path):
    command("promote", "machines", store=shutil.copytree(table_run["store"], tmp_path / "mlruns"))
    line = (VAE_TF.with_name("mlflow"), "models", "serve", "-m", "models:/vae-tf@champion")
    options = ("--env-manager", "local", "--port", port := free_port())
    environment = {
        "MLFLOW_TRACKING_URI": "sqlite:///mlruns/mlflow.db",
        "PATH": f"{VAE_TF.parent}:{os.environ['PATH']}",
    }
    with running(*line, *options, env=environment, cwd=tmp_path) as server:
        wait_until(lambda: answers(f"http://127.0.0.1:{port}/ping"), server)
        scores = [row["score"] for row in ask(f"http://127.0.0.1:{port}", records, "score")]
    expected = vae_tf.load(table_run["export"]).score(pd.DataFrame(records))["score"]
    assert scores == pytest.approx(expected.tolist(), abs=1e-2)
