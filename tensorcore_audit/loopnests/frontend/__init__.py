"""Reads C and CUDA source, and runs each function symbolically."""
