"""The emitter: a plan written out as LLVM IR."""
