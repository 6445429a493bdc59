"""The ops: one file per family, one class per op, and after each class its public function.

`workbench.autograd.op.Op` explains how to read a class. In the formulas, g is the upstream
gradient ∂L/∂y, and y the op's output.
"""
