"""The manual's code runs, its options are current and its links lead somewhere."""

import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from evoae_rs import Autoencoder
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text("utf-8"), re.S)


def execute(page):
    names, found = {}, blocks(page, "python")
    assert found
    for block in found:
        exec(block, names)
    return names


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/examples.md"])
def test_examples_run_and_their_assertions_hold(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert "Autoencoder" in execute(page)


def test_the_queries_answer_for_the_example_spec(cli):
    Path("spec.toml").write_text(blocks("docs/experiments.md", "toml")[0])
    cli("experiment spec.toml --out results")
    found = execute("docs/queries.md")
    assert (len(found["errors"]), found["paired"].shape) == (6, (3, 4))
    assert {"genewise", "adam"} <= set(found["reached"]["method"])
    cli(f"encode results/{found['best']} digits --out codes.parquet")


def test_the_model_file_loads_into_pytorch(rows, tmp_path, monkeypatch):
    pytest.importorskip("torch", reason="PyTorch comes with the bench extra")
    monkeypatch.chdir(tmp_path)
    model = Autoencoder(generations=20).fit(rows)
    model.save("model.safetensors")
    codes = execute("docs/files.md")["encode"](rows).detach().numpy()
    np.testing.assert_allclose(codes, model.transform(rows), atol=1e-4)


def test_the_options_page_is_current():
    written = runpy.run_path(str(ROOT / "docs/options.py"))["page"]()
    assert (ROOT / "docs/options.md").read_text("utf-8") == written, "run python docs/options.py"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings]
