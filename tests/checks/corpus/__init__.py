"""Backward passes, right and wrong, on data that is hard on a gradient checker.

    example = WRONG[0]
    wb.gradcheck(example.function("workbench"), *example.inputs("workbench", "float32", "wgpu"))

`example.kind` is the mistake's `diagnosis.kind`. The libraries are "workbench", "torch" and "jax";
`example.rule(np).forward` and `example.backward(np)` are a NumPy pair.
"""

from tests.checks.corpus.catalogue import CORRECT, ON_KINKS, WRONG
from tests.checks.corpus.example import Example

__all__ = ["CORRECT", "ON_KINKS", "WRONG", "Example"]
