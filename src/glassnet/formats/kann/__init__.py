"""Reading the models of KANN, a C library of neural networks."""
