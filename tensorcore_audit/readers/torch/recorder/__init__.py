"""Records the ops that PyTorch code runs. Only `record()` imports these modules, which need torch."""
