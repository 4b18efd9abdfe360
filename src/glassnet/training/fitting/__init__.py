"""Changing the weights: the compiled step, the loops around it, and what keeps or shows a run."""
