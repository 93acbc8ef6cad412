"""Races CUDA-core kernels against tensor-core kernels on a GPU."""
