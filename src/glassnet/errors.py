"""The errors that a user's mistake raises. The command prints each as one line."""


class GlassnetError(ValueError):
    """Bad input. The message says what was expected, what came and the likely fix."""


class ShapeError(GlassnetError):
    """Operands whose shapes or types do not fit together."""


class DataError(GlassnetError):
    """Arrays or data files that cannot be used as they are."""


class FormatError(GlassnetError):
    """A model file that is damaged, or that holds something unsupported."""


class TrainingError(GlassnetError):
    """Training that cannot go on, because its numbers are no longer finite."""
