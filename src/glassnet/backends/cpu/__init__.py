"""The compiler: `plan` turns primitives into loop nests, `emit` writes those as LLVM IR, and `executable` runs it."""
