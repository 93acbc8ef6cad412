"""What recordings share, whichever profiler made them."""
