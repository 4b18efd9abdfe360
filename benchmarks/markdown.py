"""Printing Markdown tables a row at a time."""


def heading(title: str, note: str, columns: list[str]) -> None:
    print(f"\n## {title}\n\n{note}.\n")
    row(columns)
    row(["---" if column in (columns[0], "Layers") else "---:" for column in columns])


def row(cells: list[str], width: int | None = None) -> None:
    """With `width`, the row is padded or cut to that many cells."""
    print("|", " | ".join([*cells, *[""] * (width or 0)][:width]), "|", flush=True)


def microseconds(seconds: float) -> str:
    return f"{seconds * 1e6:,.{int(seconds < 1e-4)}f}"
