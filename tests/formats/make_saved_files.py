"""Saves each model of the zoo that saved/ lacks, with its results. From tests/: python -m formats.make_saved_files"""

from pathlib import Path

import numpy as np
from formats.zoo import ZOO, inputs_for, predictions

if __name__ == "__main__":
    for name, build in ZOO.items():
        path = Path(__file__).parent / "saved" / f"{name}.safetensors"
        if not path.exists():
            model = build().use("numpy")
            model.save(path)
            xs = inputs_for(model)
            arrays = {"x": xs, "y": predictions(model, xs)}
            named = {f"{letter}{place}": one for letter in arrays for place, one in enumerate(arrays[letter])}
            np.savez(path.with_suffix(".npz"), **named)
