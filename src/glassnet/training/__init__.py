"""The model, and all that runs it on data: prediction, evaluation, the fit loop and streams."""
