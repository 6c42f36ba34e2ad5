"""The primitives' compiled loops for the CPU. Each module loads LLVM or Numba, so it is imported on first use."""
