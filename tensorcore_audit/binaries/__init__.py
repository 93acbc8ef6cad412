"""From binaries and CUDA source to the unit of each kernel."""
