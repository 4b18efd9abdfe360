"""The walkthrough runs from top to bottom in a real kernel, and its pictures open without one."""

import re
from pathlib import Path

import nbclient
import nbformat
import pytest
from playwright.sync_api import expect

NOTEBOOK = Path(__file__).parents[2] / "examples" / "handwriting.ipynb"


class Client(nbclient.NotebookClient):
    """Also keeps what each update of a display showed."""

    def process_message(self, message, *rest):
        if message["msg_type"] == "update_display_data":
            self.updates.append(message["content"]["data"]["text/html"])
        return super().process_message(message, *rest)


@pytest.fixture(scope="module")
def walkthrough(tmp_path_factory):
    home = tmp_path_factory.mktemp("walkthrough")
    client = Client(nbformat.read(NOTEBOOK, 4), timeout=240, resources={"metadata": {"path": home}})
    client.updates = []
    with pytest.MonkeyPatch.context() as patch:
        for name in ("TMPDIR", "IPYTHONDIR"):
            patch.setenv(name, str(home))
        client.execute()
    client.outputs = [output for cell in client.nb.cells for output in cell.get("outputs", [])]
    return client


def test_what_its_prose_promises_happens(walkthrough):
    printed = "".join(output.get("text", "") for output in walkthrough.outputs)
    by_hand, by_conv2d = re.search(r"(\S+) by hand, (\S+) from conv2d", printed).groups()
    assert by_hand == by_conv2d and float(by_hand) != 0
    assert "194,290 parameters" in printed
    assert float(re.search(r"The loss fell from \S+ to (\S+)", printed)[1]) < 0.3
    before, after = map(float, re.findall(r"unseen digits, \w+: (\S+)%", printed))
    assert before < 75 and after > 94


def test_the_curves_grow_while_it_trains(walkthrough):
    points = [re.search(r'<polyline points="([^"]*)"', update)[1].count(",") for update in walkthrough.updates]
    assert points[0] < points[-1]
    assert "Accuracy by step" in walkthrough.updates[-1]


def test_every_picture_draws(walkthrough, open_file, tmp_path):
    fragments = [output.data["text/html"] for output in walkthrough.outputs if output.output_type == "execute_result"]
    (tmp_path / "all.html").write_text('<meta charset="utf-8">' + "".join(fragments))
    expect(open_file(tmp_path / "all.html").locator(".view")).to_have_count(len(fragments))
    assert len(fragments) > 10
