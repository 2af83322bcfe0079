"""Fills the template with what the stages wrote."""

import base64
from importlib import resources
from typing import Any

import jinja2
from plotly.offline import get_plotlyjs

from ..config import flatten
from ..folders import whole_file
from ..run import Run
from .latent_map import latent_map

# The figures that lead the page: a title, a format, and what helps to read it.
HEADLINES = {
    "test_nll": ("Test NLL", "{:.2f}", "nats per example; lower is better"),
    "test_elbo": ("Test ELBO", "{:.2f}", "nats per example; higher is better"),
    "test_kl": ("KL", "{:.2f}", "nats that the latents carry"),
    "active_units": ("Active units", "{:.0f}", "of {model.latent_size} latents"),
    "test_psnr": ("PSNR", "{:.1f} dB", "of reconstructions"),
    "probe_accuracy": ("Linear probe", "{:.1%}", "of labels right, from z"),
    "shape_error": ("Shape error", "{:.1%}", "of synthetic columns"),
    "detector_auc": ("Detector AUC", "{:.2f}", "of synthetic rows; 0.5 is ideal"),
}
# These come first; any other picture follows by name.
PICTURES = ("learning_curves", "reconstructions", "samples", "columns", "correlations")


def write_report(run: Run) -> None:
    source = resources.files(__package__).joinpath("page.html").read_text(encoding="utf-8")
    template = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined).from_string(
        source
    )
    with whole_file(run.report) as partial:
        partial.write_text(template.render(_contents(run)), "utf-8", errors="replace")


def _contents(run: Run) -> dict[str, Any]:
    config, metrics, points = run.config, run.metrics, latent_map(run)
    folder = run.stage_folder("evaluate")
    names = dict.fromkeys([*PICTURES, *sorted(file.stem for file in folder.glob("*.png"))])
    files = [folder / f"{name}.png" for name in names if name != "latent_map" or not points]
    return {
        "run": run,
        "config": config,
        "rows": run.dataset.size("train"),
        "findings": [each for result in run.results.values() for each in result.get("verdict", [])],
        "headlines": [
            (title, form.format(metrics[name]), note.format(model=config.model))
            for name, (title, form, note) in HEADLINES.items()
            if name in metrics
        ],
        "pictures": {
            file.stem.replace("_", " "): base64.b64encode(file.read_bytes()).decode()
            for file in files
            if file.exists()
        },
        "map": points,
        "plotly": get_plotlyjs() if points else "",
        "metrics": {name: f"{value:,.6g}" for name, value in sorted(metrics.items())},
        "settings": flatten(config.model_dump(mode="json", exclude={"promote", "report"})),
    }
