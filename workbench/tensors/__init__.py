"""The Tensor class, and the ways in which tensors are made, drawn, printed and handed on."""
