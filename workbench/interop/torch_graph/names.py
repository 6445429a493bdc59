"""The user's names for PyTorch's tensors and modules, from the variables that hold them."""

from typing import Any

import torch

from workbench.interop.torch_graph.rules import is_leaf
from workbench.interop.torch_graph.trace import Trace
from workbench.recording.names import variables_in_scope


class Names:
    def __init__(self, trace: Trace) -> None:
        variables = [*trace.named_inputs, *variables_in_scope()]
        self._modules: dict[int, str] = {}
        self._leaves: dict[int, str] = {}
        self._results: dict[Any, str] = {}

        modules = [(name, m) for name, m in variables if issubclass(type(m), torch.nn.Module)]
        modules += [("", module) for module in dict.fromkeys(trace.called)]
        inner = {id(each) for _, m in modules for each in m.modules() if each is not m}
        for name, module in modules:
            if id(module) not in inner:
                # The name of the one model that was recorded would only be noise before each layer.
                prefix = "" if module is trace.function and any(module.children()) else name
                self._modules.setdefault(id(module), name)
                for path, each in module.named_modules(prefix=prefix):
                    self._modules.setdefault(id(each), path)
                for path, parameter in module.named_parameters(prefix=prefix):
                    self._leaves.setdefault(id(parameter), path)
        for name, x in variables:
            if issubclass(type(x), torch.Tensor):
                self._leaves.setdefault(id(x), name)
                self._results.setdefault(x.grad_fn, name)

    def label(self, node: Any) -> str:
        if is_leaf(node):
            return self._leaves.get(id(node.variable), "")
        return self._results.get(node, "")

    def of_module(self, module: torch.nn.Module) -> str:
        return self._modules.get(id(module), "")
