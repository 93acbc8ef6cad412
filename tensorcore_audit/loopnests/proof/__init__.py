"""Proves that a function's stores are a matmul."""
