"""The report and the MLflow UI, in a real browser."""

import shutil

import numpy as np
import pandas as pd
import pytest
from operating import PATIENCE, mlflow_client, serving, tiny
from selenium.webdriver import ActionChains
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from vae_tf_pipeline.folders import read_json, write_json
from vae_tf_pipeline.report import write_report
from vae_tf_pipeline.run import find_run

MARKUP = "</script><b>$x$ &amp;"


def wait_for(browser, selector):
    return WebDriverWait(browser, PATIENCE / 5).until(
        lambda _: browser.find_elements(By.CSS_SELECTOR, selector)
    )


def wait_for_text(browser, *texts):
    WebDriverWait(browser, PATIENCE / 5).until(
        lambda _: all(text in browser.find_element(By.TAG_NAME, "body").text for text in texts)
    )


def hover_on_rightmost_point(browser):
    """What the panel beside the map then shows."""
    wait_for(browser, "#map .point")
    point = browser.execute_script("""
        document.getElementById("map").scrollIntoView();
        const left = (point) => point.getBoundingClientRect().left;
        return [...document.querySelectorAll("#map .point")].sort((a, b) => left(b) - left(a))[0];
    """)
    browser.execute_script("document.querySelector('#example table').replaceChildren()")
    ActionChains(browser, duration=0).move_to_element(point).perform()
    rows = (
        row.find_elements(By.CSS_SELECTOR, "th, td") for row in wait_for(browser, "#example tr")
    )
    return {name.text: cell.text for name, cell in rows}


def with_one_far_point(run, index):
    """So that there is no doubt which point the mouse is on."""
    points = np.load(file := run.folder / "evaluate/latent_map.npy")
    points[index, 0] = points[:, 0].max() + np.ptp(points[:, 0])
    np.save(file, points)
    return run.dataset.head("test", len(points))


def test_a_tables_report_leads_with_the_verdict_and_shows_rows_as_text(
    browser, table_run, table_file, tmp_path
):
    run = find_run(shutil.copytree(table_run["store"], tmp_path / "store"), "machines")
    run.update(name=MARKUP)
    result = read_json(file := run.folder / "evaluate/result.json")
    write_json(file, result | {"verdict": [f"Overfitting: {MARKUP}"]})
    head = run.dataset.head

    def with_markup_for_labels(split, rows):
        batch = head(split, rows)
        return type(batch)(batch.examples, batch.ids, np.char.add(MARKUP, batch.labels))

    run.dataset.head, run.dataset.label_name = with_markup_for_labels, MARKUP
    unit = with_one_far_point(run, 7).ids[7]
    write_report(run)
    browser.get(shutil.copy(run.report, tmp_path / "alone.html").as_uri())

    shown, real = hover_on_rightmost_point(browser), pd.read_csv(table_file, index_col="unit")
    assert (shown["unit"], shown[MARKUP]) == (unit, MARKUP + real.grade[unit])
    assert (shown["site"], float(shown["pressure"])) == (real.site[unit], real.pressure[unit])
    assert wait_for(browser, "h1")[0].text == MARKUP
    assert wait_for(browser, "section")[0].text == f"Overfitting: {MARKUP}"
    assert f"{table_run['metrics']['test_nll']:.2f}" in wait_for(browser, "#headlines")[0].text
    legend = [each.get_attribute("textContent") for each in wait_for(browser, ".legend text")]
    assert legend == [MARKUP, f"{MARKUP}high", f"{MARKUP}low"]
    assert all(image.get_property("naturalWidth") for image in wait_for(browser, "img"))
    assert not browser.get_log("browser")


def test_hovering_shows_the_image(browser, bars_store):
    run = find_run(bars_store, "bars")
    batch = with_one_far_point(run, 7)
    write_report(run)
    browser.get(run.report.as_uri())
    assert hover_on_rightmost_point(browser) == {"row": str(batch.ids[7])}
    drawn = browser.execute_script(
        "return [...document.querySelector('canvas').getContext('2d').getImageData(0,0,6,8).data]"
    )
    assert drawn[::4] == batch.examples[7].ravel().tolist()


def test_a_report_can_leave_out_the_examples(table_run, tmp_path):
    run = find_run(shutil.copytree(table_run["store"], tmp_path / "store"), "machines")
    unit = run.dataset.head("test", 10**6).ids[0]
    assert unit in run.report.read_text("utf-8")
    run.amend_config({"report.examples": 0})
    write_report(run)
    page = run.report.read_text("utf-8")
    assert unit not in page and 'alt="latent map"' in page


@pytest.mark.slow
def test_the_ui_shows_a_copied_store_with_its_report(browser, command, bars_store, bars_run):
    run = find_run(bars_store, "bars")
    # As `kill -9` leaves a run.
    shutil.rmtree(run.folder / "export")
    mlflow_client(bars_store).update_run(run.id, "RUNNING")
    with serving("ui", "--store", bars_store) as (_, url):
        browser.get(f"{url.partition('?')[0]}/{run.id}/artifacts/report.html")
        browser.switch_to.frame(wait_for(browser, "iframe")[0])
        assert "row" in hover_on_rightmost_point(browser)
    info = mlflow_client(bars_store).get_run(run.id).info
    assert info.status == "KILLED" and info.artifact_uri.startswith(bars_store.as_uri())


@pytest.mark.slow
def test_the_ui_compares_runs_and_shows_charts_pictures_and_models(
    browser, command, bars_store, bars_run, bars_file
):
    other = command("train", bars_file, *tiny(model__width=9), "--name", "wider", store=bars_store)
    command("promote", "bars", store=bars_store)
    ids = (bars_run["run_id"], other["run_id"])
    with serving("ui", "--store", bars_store) as (_, url):
        home, runs = url.partition("#")[0], url.partition("?")[0]
        browser.get(url)
        wait_for_text(browser, "bars", "wider")
        browser.get(f'{home}#/compare-runs?runs=["{ids[0]}","{ids[1]}"]&experiments=["1"]')
        wait_for_text(browser, "wider", "model.width")
        browser.get(f"{runs}/{ids[0]}/model-metrics")
        wait_for(browser, ".js-plotly-plot")
        browser.get(f"{runs}/{ids[0]}/artifacts/pictures/samples.png")
        wait_for(browser, "img[src^='data:image'], img[src^='blob:']")
        browser.get(f"{home}#/models/vae-tf/versions/1")
        wait_for_text(browser, "champion", "bars", "The export works")
