"""Figures and reports in a real JupyterLab."""

import json
import os
import subprocess
import sys
import time

import nbformat.sign
import numpy as np
import pytest
from playwright.sync_api import expect
from view.pointing import panel, read

import glassnet as gn
from glassnet.view import show


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    """Opens a notebook of the given cells in a private server."""
    home = tmp_path_factory.mktemp("lab")
    folders = ["JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR"]
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        "--expose-app-in-browser",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
        "--ServerApp.jpserver_extensions=jupyter_lsp=False",
    ]
    server = subprocess.Popen(
        [sys.executable, "-m", "jupyterlab", *options],
        cwd=home,
        env=os.environ | dict.fromkeys(folders, str(home)),
    )

    def open_notebook(page, name, notebook):
        nbformat.sign.NotebookNotary(data_dir=str(home)).sign(notebook)
        nbformat.write(notebook, home / name)
        while not list(home.glob("jpserver-*-open.html")):  # written just after the server's address
            assert server.poll() is None
            time.sleep(0.1)
        address = json.loads(next(home.glob("jpserver-*.json")).read_text())
        page.goto(f"{address['url']}lab/tree/{name}?reset&token={address['token']}")

    yield open_notebook
    server.terminate()
    server.wait()


def saved(view):
    output = nbformat.v4.new_output("display_data", {"text/html": view._repr_html_()})
    return nbformat.v4.new_code_cell(outputs=[output])


def test_python_shares_the_frame_and_saved_views_need_no_kernel(lab, page, request):
    request.addfinalizer(page.close)
    x = gn.Input((1, 28, 28))
    model = gn.Model(x, gn.Dense(3, name="out")(gn.flatten(x)), loss="cross_entropy")
    model.params["out.bias"] = [0, 0, 50]
    sources = [
        "import numpy as np\nfrom glassnet.view import show\n"
        "figure = show(np.arange(9), frame_label='Live', legend=False, stats=False)\nfigure",
        "figure.frame = 4",
        "print(f'Run {len(In) - 1}: Python sees', figure.frame)",
        "figure.widget",
    ]
    cells = [saved(show({"saved": np.eye(3)})), *map(nbformat.v4.new_code_cell, sources), saved(model.inspect())]
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3"}}
    page.set_viewport_size({"width": 1300, "height": 1600})
    lab(page, "figures.ipynb", nbformat.v4.new_notebook(cells=cells, metadata=kernel))

    def run(cell):
        page.locator(".jp-Cell .jp-InputPrompt").nth(cell).click()
        page.keyboard.press("Control+Enter")

    # No kernel has ever known the first cell's figure.
    page.get_by_role("slider", name="Frame").press("End")
    assert read(panel(page, "saved"), 0, 2) == ((2,), 1)

    page.get_by_text("| Idle").wait_for()
    slider = page.get_by_role("slider", name="Live")
    run(1)
    slider.wait_for()
    run(2)
    expect(slider).to_have_value("4")
    slider.press("ArrowRight")
    for count in range(3, 30):  # the kernel may take a widget's message after a cell that was sent later
        run(3)
        seen = page.locator(".jp-OutputArea-output", has_text=f"Run {count}: Python sees").inner_text()
        if not seen.strip().endswith("4"):
            break
    assert seen.strip().endswith("sees 5")
    run(4)
    expect(slider.nth(1)).to_have_value("5")

    page.locator(".ink").click()
    expect(page.locator(".answer")).to_have_text("It reads 2")
