"""What the models are built from: compiling, SIMD, rows of decaying counts, steps and candidates."""
