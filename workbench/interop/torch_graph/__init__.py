"""PyTorch's graphs as recordings. Start reading at `capture`."""
