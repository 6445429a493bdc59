"""The tree walker, with our tensors as the leaves that are wanted."""

from functools import partial

from workbench.autograd.variable import is_tensor
from workbench.basics import trees

map_tensors = partial(trees.map_leaves, wanted=is_tensor)
tensors_in = partial(trees.leaves, wanted=is_tensor)
rebuild = partial(trees.rebuild, wanted=is_tensor)
