"""Writing files safely, and storing tensors and models in them."""
