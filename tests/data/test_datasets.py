"""Downloads by name, from a server on this machine."""

import hashlib
import http.server
import threading
from dataclasses import replace
from pathlib import Path

import pytest

import glassnet.data
from glassnet.data import load, read
from glassnet.data.readers.datasets import DOWNLOADS
from glassnet.errors import DataError


@pytest.fixture
def server(tmp_path, monkeypatch):
    """Serves the bundled sample in place of every data set."""
    folder = Path(glassnet.data.__file__).with_name("mnist_sample")
    files = {path.name: path.read_bytes() for path in folder.glob("*.gz")}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.requests.append(self.path)
            if (content := files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content)

        def log_message(self, *arguments):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.files, server.requests = files, []
        md5 = {name: hashlib.md5(content).hexdigest() for name, content in files.items()}
        for name, download in DOWNLOADS.items():
            local = replace(download, address=f"http://127.0.0.1:{server.server_port}/", md5=md5)
            monkeypatch.setitem(DOWNLOADS, name, local)
        monkeypatch.setenv("GLASSNET_DATA", str(tmp_path))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_a_data_set_downloads_once_with_a_progress_bar(server, capsys):
    for _ in range(2):
        assert read("mnist", split="test")[1].tolist() == read("mnist-sample", split="test")[1].tolist()
    assert server.requests == ["/t10k-images-idx3-ubyte.gz", "/t10k-labels-idx1-ubyte.gz"]
    output = capsys.readouterr()
    assert "100%" in output.err and not output.out


def test_fashion_mnist_has_class_names_and_keeps_its_labels(server):
    samples = load("fashion-mnist")
    assert samples.schema.classes[9] == "Ankle boot"
    assert samples.targets[:3].tolist() == read("fashion-mnist")[1][:3].tolist() == [5, 0, 4]


def test_a_corrupt_download_is_refused_and_not_kept(server, tmp_path):
    server.files["train-images-idx3-ubyte.gz"] += b"!"
    with pytest.raises(DataError, match="checksum"):
        read("mnist")
    assert not list(tmp_path.glob("mnist/*images*"))


def test_a_failed_download_says_where_to_put_the_file(server):
    server.files.clear()
    with pytest.raises(DataError, match=r"could not be fetched.*put the file in"):
        read("mnist")


def test_an_unknown_name_lists_the_data_sets():
    with pytest.raises(DataError, match="mnist-sample, mnist, fashion-mnist"):
        read("minst")
