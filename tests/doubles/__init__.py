"""Stand-ins for a GPU: CUDA source run on the CPU (`cpu`), and the driver and cuBLASLt (`driver`)."""
