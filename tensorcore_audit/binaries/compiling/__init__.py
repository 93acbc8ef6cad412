"""From CUDA source and PTX to machine code."""
