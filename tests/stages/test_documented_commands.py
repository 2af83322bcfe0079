import os
import re
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

ROOT = Path(__file__).parents[2]


def run_blocks(page, language, folder):
    blocks = re.findall(f"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    program = ["bash", "-e"] if language == "sh" else [sys.executable]
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    options = {"cwd": folder, "env": os.environ | {"PATH": path}, "stdout": subprocess.PIPE}
    return subprocess.run(
        [*program, "-c", "\n".join(blocks)], check=True, text=True, **options
    ).stdout


@pytest.mark.slow
def test_the_how_tos_do_what_they_say(tmp_path):
    printed = run_blocks("jobs.md", "sh", tmp_path)
    assert float(re.search(r"ROC-AUC ([\d.]+),", printed)[1]) > 0.9
    assert pd.read_csv(tmp_path / "filled.csv").drop(columns="malignant").notna().all(axis=None)
    assert len(pd.read_csv(tmp_path / "five.csv")) == 5 * len(pd.read_csv(tmp_path / "gappy.csv"))
    assert set(pd.read_csv(tmp_path / "large.csv")["size"]) == {"large"}
    assert list(pd.read_parquet(tmp_path / "embedding.parquet"))[:2] == ["row", "z0"]
    run_blocks("jobs.md", "python", tmp_path)


@pytest.mark.slow
def test_the_model_example_runs(tmp_path):
    run_blocks("model.md", "python", tmp_path)
    assert (tmp_path / "digits.keras").exists()


def test_links_in_the_docs_lead_somewhere():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for target in re.findall(r"\]\(([^)#:]+)[#)]", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"
