"""`gradcheck`: checking the backward pass of any function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.backends.protocol import HostDType
from workbench.checks.arguments import (
    Argument,
    DevicesLike,
    DTypesLike,
    read_devices,
    read_dtypes,
    read_inputs,
    read_seed,
)
from workbench.checks.callables import (
    NumPySubject,
    TensorSubject,
    float_tensors,
    vector_jacobian_product,
)
from workbench.checks.case import Case
from workbench.checks.diagnosis import diagnose
from workbench.checks.isolation import isolated
from workbench.checks.report import Report, Row
from workbench.checks.rows import RowMaker, random_upstream
from workbench.checks.subject import Subject, coarsest
from workbench.tensor import Tensor

PYTORCH_KEYWORDS = frozenset({
    "eps", "atol", "rtol", "nondet_tol", "fast_mode", "masked", "check_undefined_grad",
    "check_grad_dtypes", "check_batched_grad", "check_batched_forward_grad", "check_forward_ad",
    "check_backward_ad",
})  # fmt: skip


class GradcheckError(RuntimeError):
    """A check did not pass. The message is its report, which is also kept as `report`."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def gradcheck(
    f: Callable[..., Any],
    *inputs: Any,
    backward: Callable[..., Any] | None = None,
    devices: DevicesLike | None = None,
    dtypes: DTypesLike | None = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Compare the gradient of `f` at `inputs` with finite differences. There is nothing to tune.

    The check runs on the inputs' own device and dtype, unless `devices` or `dtypes` names others or
    is "all". With `backward`, `f(*arrays)` and `backward(*arrays, upstream)` are NumPy functions.
    `order=2` adds a row that checks the derivative of the backward pass.
    """
    _validate(f, backward, order)
    seed = read_seed("gradcheck", seed)
    arguments = read_inputs(f, inputs)
    case = FunctionCase(f, arguments, backward)
    names = [case.device] if devices is None else read_devices("gradcheck", devices)
    chosen = [None] if dtypes is None else read_dtypes("gradcheck", dtypes)
    with isolated():
        cases = [case, case.second_order(seed)] if order == 2 else [case]
        makers = [RowMaker(each, seed) for each in cases]
        rows = [
            _row(maker, case, name, dtype) for maker in makers for name in names for dtype in chosen
        ]
    return Report(tuple(rows), diagnose(rows))


def gradcheck_or_raise(
    func: Callable[..., Any], *inputs: Any, raise_exception: bool = True, **options: Any
) -> bool:
    """`gradcheck` in PyTorch's manner: True for a pass, and otherwise a GradcheckError."""
    if refused := sorted(PYTORCH_KEYWORDS & options.keys()):
        raise TypeError(
            f"gradcheck: {', '.join(refused)} is not supported. This checker chooses its own steps "
            "and measures its own tolerance, so leave that out"
        )
    if "inputs" in options and not inputs:
        inputs = (options.pop("inputs"),)
    report = gradcheck(func, *inputs, **options)
    if not report and raise_exception:
        raise GradcheckError(report)
    return bool(report)


def _validate(f: object, backward: object, order: object) -> None:
    if not callable(f):
        raise TypeError(
            f"gradcheck: expected a function first, got {type(f).__name__}; "
            "write gradcheck(lambda x: x.var(), x)"
        )
    if backward is not None and not callable(backward):
        raise TypeError(
            "gradcheck: backward must be a function of (*arrays, upstream), "
            f"got {type(backward).__name__}"
        )
    if isinstance(order, bool) or order not in (1, 2):
        raise ValueError(f"gradcheck: order must be 1 or 2, got {order!r:.60}")
    if order == 2 and backward is not None:
        raise ValueError(
            "gradcheck: a NumPy backward has no derivative of its own, so order=2 cannot apply. "
            "Check it as a function in its own right, or write it as an autograd.Function"
        )


class FunctionCase(Case):
    def __init__(
        self,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        backward: Callable[..., Any] | None = None,
    ) -> None:
        self.function, self.arguments, self.backward = function, arguments, backward
        self.name = _name_of(function)
        checked = [argument for argument in arguments if argument.is_checked]
        self.device = "cpu" if backward else checked[0].device
        self.dtype = coarsest([argument.value.dtype for argument in checked])
        self.notes = tuple(
            f"{argument.name} does not require grad, so it was held fixed"
            for argument in arguments
            if argument.is_float and argument.value.size and not argument.is_checked
        )

    def subject(self, device: str, dtype: HostDType | None, widen: bool = False) -> Subject:
        # On the inputs' own device none is moved: a function may take tensors from two devices.
        target = None if device == self.device else device
        arguments = [argument.placed(target, dtype, widen) for argument in self.arguments]
        if self.backward:
            return NumPySubject(self.function, self.backward, arguments)
        return TensorSubject(self.function, arguments, device)

    def second_order(self, seed: int) -> "FunctionCase":
        """The backward pass as a function of the inputs and of the upstream gradients."""
        count = len(self.arguments)
        checked = [i for i, argument in enumerate(self.arguments) if argument.is_checked]

        def gradients(*arguments: Any) -> Sequence[Tensor]:
            outputs = float_tensors(self.function(*arguments[:count]))
            upstreams = [g.to(y) for g, y in zip(arguments[count:], outputs, strict=True)]
            leaves = [arguments[i] for i in checked]
            return vector_jacobian_product(outputs, leaves, upstreams, recorded=True)

        subject = self.subject(self.device, None)
        weights = subject.shaped_as_outputs(random_upstream(subject.output.shape, seed + 1))
        upstreams = [
            Argument(
                "upstream" if len(weights) == 1 else f"upstream {i}",
                values.astype(self.dtype),
                is_array=True,
                is_checked=values.size > 0,
                device=self.device,
            )
            for i, values in enumerate(weights)
        ]
        case = FunctionCase(gradients, [*self.arguments, *upstreams])
        case.name, case.order = f"{self.name} (order 2)", 2
        return case


def _name_of(function: Callable[..., Any]) -> str:
    owner = getattr(function, "__self__", None)
    if isinstance(owner, type):  # Sigmoid.apply is better known as Sigmoid.
        return owner.__name__
    name: str = getattr(function, "__name__", type(function).__name__)
    return "f" if name == "<lambda>" else name


def _row(maker: RowMaker, case: FunctionCase, device: str, dtype: HostDType | None) -> Row:
    name = np.dtype(case.dtype if dtype is None else dtype).name
    about = (maker.case.name, device, name)
    if case.backward and device != "cpu":
        return Row(
            *about,
            "unavailable",
            reason="NumPy functions run on cpu only",
            advice="Write the pair as an autograd.Function to check it on other devices",
        )
    try:
        return maker.row(device, dtype, name)
    except Exception as error:
        if (device, name) == (case.device, case.dtype.name):
            raise
        # An error that the inputs give as they are is the caller's to see, with its traceback.
        case.subject(case.device, None).call()
        return replace(
            maker.blank(device, name),
            verdict="inconclusive",
            reason=f"the function raised {type(error).__name__}: {str(error).rstrip('.')}",
            advice="If it closes over tensors, pass them as inputs, so that they are converted too",
        )
