"""The checks that need a GPU. `scripts/gpu-checks` runs them on a machine with no network."""
