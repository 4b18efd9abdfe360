"""Small neural networks that train fast on an ordinary CPU, and that you can see into."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from glassnet.api import *  # noqa: F403


def __getattr__(name: str) -> Any:
    """The public names load on first use, so that the command's help needs no NumPy."""
    api = importlib.import_module("glassnet.api")
    globals().update({public: getattr(api, public) for public in api.__all__}, __all__=api.__all__)
    if name not in globals():
        raise AttributeError(f"module 'glassnet' has no attribute {name!r}")
    return globals()[name]


def __dir__() -> list[str]:
    return sorted(__getattr__("__all__"))
