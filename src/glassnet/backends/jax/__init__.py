"""The GPU back end: the interpreter under `jax.jit`."""
