"""PyTorch's operators, as traces, exported programs and plans all name them."""
