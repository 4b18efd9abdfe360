"""Data sets by name: the bundled sample, and sets that are downloaded once into the user's cache."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from glassnet.data.readers.arrays import read_idx
from glassnet.data.source import read_bytes
from glassnet.data.table import Table
from glassnet.errors import DataError


@dataclass(frozen=True)
class Download:
    address: str
    md5: dict[str, str]  # the publishers' checksums
    class_names: tuple[str, ...] = ()


DOWNLOADS = {
    # LeCun, Cortes and Burges; CC BY-SA 3.0
    "mnist": Download(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        {
            "train-images-idx3-ubyte.gz": "f68b3c2dcbeaaa9fbdd348bbdeb94873",
            "train-labels-idx1-ubyte.gz": "d53e105ee54ea40749a09fcbcd1e9432",
            "t10k-images-idx3-ubyte.gz": "9fb629c4189551a2d022fa330f9573f3",
            "t10k-labels-idx1-ubyte.gz": "ec29112dd5afa0611ce80d1b7f02629c",
        },
    ),
    # Xiao, Rasul and Vollgraf, Zalando Research; MIT
    "fashion-mnist": Download(
        "https://raw.githubusercontent.com/zalandoresearch/fashion-mnist/master/data/fashion/",
        {
            "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
            "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
            "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
            "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
        },
        (
            "T-shirt/top",
            "Trouser",
            "Pullover",
            "Dress",
            "Coat",
            "Sandal",
            "Shirt",
            "Sneaker",
            "Bag",
            "Ankle boot",
        ),
    ),
}
NAMES = ("mnist-sample", *DOWNLOADS)


def read_dataset(name: str, split: str) -> Table:
    prefix = "train" if split == "train" else "t10k"
    download = DOWNLOADS.get(name)
    folder = _fetch(name, download, prefix) if download else Path(__file__).parents[1] / "mnist_sample"
    images = folder / f"{prefix}-images-idx3-ubyte.gz"
    table = read_idx(read_bytes(images), images)
    return replace(table, source=name, class_names=download.class_names if download else ())


def _fetch(name: str, download: Download, prefix: str) -> Path:
    import platformdirs
    import pooch

    folder = Path(os.environ.get("GLASSNET_DATA") or platformdirs.user_cache_path("glassnet") / "data") / name
    for file, md5 in download.md5.items():
        if not file.startswith(prefix):
            continue
        address, bar = download.address + file, _ProgressBar(file)
        try:
            downloader = pooch.HTTPDownloader(progressbar=bar, chunk_size=2**16)
            pooch.retrieve(address, f"md5:{md5}", file, folder, downloader=downloader)
        except ValueError:
            raise DataError(f"{address}: the download does not match its checksum; try again") from None
        except OSError as error:
            raise DataError(
                f"{address}: could not be fetched ({type(error).__name__}); "
                f"check the connection, or put the file in {folder}"
            ) from None
        finally:
            bar.close()
    return folder


class _ProgressBar:
    """Rich's bar behind the interface that pooch drives."""

    def __init__(self, file: str) -> None:
        from rich.console import Console
        from rich.progress import DownloadColumn, Progress

        self.total: Any = None
        self._progress = Progress(*Progress.get_default_columns(), DownloadColumn(), console=Console(stderr=True))
        self._task = self._progress.add_task(file)

    def update(self, size: int) -> None:
        self._progress.start()
        self._progress.update(self._task, advance=size, total=self.total or None)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()
