"""Pictures of tensors, and the report that shows the inside of a model."""

from glassnet.view.figure import show

__all__ = ["show"]
