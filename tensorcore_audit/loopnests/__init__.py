"""Recognises matmul loop nests in source and emits kernels for them."""
