"""`gradcheck`: checking the backward pass of any function."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from workbench.backends.protocol import HostDType
from workbench.checks.case import Case
from workbench.checks.diagnosis import diagnose
from workbench.checks.function_cases import ForwardModeCase, FunctionCase
from workbench.checks.options import DevicesLike, DTypesLike, read_devices, read_dtypes, read_seed
from workbench.checks.report import Report, Row
from workbench.checks.rows import RowMaker
from workbench.checks.side_effects import describe, with_side_effects
from workbench.checks.subjects.binding import BoundFunction
from workbench.frameworks import NATIVE, framework_of
from workbench.frameworks.isolation import isolated
from workbench.frameworks.numpy import NumPy

PYTORCH_KEYWORDS = frozenset({
    "eps", "atol", "rtol", "nondet_tol", "fast_mode", "masked", "check_undefined_grad",
    "check_grad_dtypes", "check_batched_grad", "check_batched_forward_grad",
})  # fmt: skip
_KEEP_PLACEMENT = (
    "Let it follow its inputs' device and dtype, and pass as inputs any tensors that it makes "
    "or fetches elsewhere"
)
_NO_FORWARD_MODE = "forward mode", "Give each custom rule a jvp (in JAX, use custom_jvp)"
_NO_SECOND_ORDER = "the second derivative", "Write each backward pass in differentiable ops"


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
    mode: Literal["reverse", "forward", "both"] = "reverse",
) -> Report:
    """Compare the gradient of `f` at `inputs` with finite differences. There is nothing to tune.

    The check runs on the inputs' own device and dtype, unless `devices` or `dtypes` names others or
    is "all". PyTorch or JAX inputs mean that `f` belongs to that library. With `backward`,
    `f(*arrays)` and `backward(*arrays, upstream)` are NumPy functions. If `f` is a module, its
    parameters are checked too. `order=2` adds a row that checks the derivative of the backward
    pass. `mode="forward"` checks the jvp in place of the backward pass, and "both" checks each.
    """
    _validate(f, backward, order, mode)
    seed = read_seed("gradcheck", seed)
    framework = NumPy(backward) if backward else framework_of("gradcheck", f, inputs) or NATIVE
    function = BoundFunction(f, inputs, {}, framework)
    modules, generators = function.surroundings.modules, function.surroundings.generators
    named = [(name, module) for name, module, _ in modules]
    case = FunctionCase(function.__name__, function, function.arguments, framework, named)
    names = [case.device] if devices is None else read_devices("gradcheck", devices, framework)
    chosen = [None] if dtypes is None else read_dtypes("gradcheck", dtypes)
    for name in names:  # A GPU has a random state to put back only once it has been opened.
        framework.probe(name)

    with isolated(generators), function.lent():
        cases: list[Case] = [] if mode == "forward" else [case]
        cases += [case.second_order(seed)] if order == 2 else []
        cases += [] if mode == "reverse" else [ForwardModeCase(case, seed)]
        makers = [RowMaker(each, seed) for each in cases]
        rows = [
            _row(maker, case, name, dtype, generators)
            for maker in makers
            for name in names
            for dtype in chosen
        ]
        diagnosis = diagnose(rows, cases, seed, case)
    return Report(tuple(rows), diagnosis)


def gradcheck_or_raise(
    func: Callable[..., Any],
    *inputs: Any,
    raise_exception: bool = True,
    check_forward_ad: bool = False,
    check_backward_ad: bool = True,
    **options: Any,
) -> bool:
    """`gradcheck` in PyTorch's manner: True for a pass, and otherwise a GradcheckError."""
    if refused := sorted(PYTORCH_KEYWORDS & options.keys()):
        raise TypeError(
            f"gradcheck: {', '.join(refused)} is not supported. This checker chooses its own steps "
            "and measures its own tolerance, so leave that out"
        )
    if check_forward_ad:
        options["mode"] = "both" if check_backward_ad else "forward"
    elif not check_backward_ad:
        raise ValueError(
            "gradcheck: check_backward_ad=False leaves nothing to check; add check_forward_ad=True"
        )
    if "inputs" in options and not inputs:
        inputs = (options.pop("inputs"),)
    report = gradcheck(func, *inputs, **options)
    if not report and raise_exception:
        raise GradcheckError(report)
    return bool(report)


def _validate(f: object, backward: object, order: object, mode: object) -> None:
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
    if mode not in ("reverse", "forward", "both"):
        raise ValueError(
            f'gradcheck: mode must be "reverse", "forward" or "both", got {mode!r:.60}'
        )
    if mode != "reverse" and backward is not None:
        raise ValueError(
            f"gradcheck: a NumPy pair has no forward mode, so mode={mode!r} cannot apply. "
            "Write it as an autograd.Function with a jvp"
        )
    if mode == "forward" and order == 2:
        raise ValueError('gradcheck: order=2 checks the backward pass, so use mode="both" with it')


def _row(
    maker: RowMaker,
    case: FunctionCase,
    device: str,
    dtype: HostDType | None,
    generators: Sequence[Any],
) -> Row:
    """One row. `case` is the function itself, and the maker's may be one derived from it."""
    name = np.dtype(case.dtype if dtype is None else dtype).name
    is_forward = isinstance(maker.case, ForwardModeCase)
    try:
        row = maker.row(device, dtype, name)
    except Exception as error:
        is_as_given = (device, name) == (case.device, case.dtype.name)
        if is_as_given and maker.case is case:
            raise
        # An error that the inputs give as they are is the caller's to see, with its traceback.
        case.subject(case.device, None).call()
        what, advice = "the function", _KEEP_PLACEMENT
        if maker.case is not case and _runs(case, device, dtype):
            what, advice = _NO_FORWARD_MODE if is_forward else _NO_SECOND_ORDER
        row = replace(
            maker.blank(device, name),
            verdict="inconclusive",
            reason=f"{what} raised {describe(error)}",
            advice=advice,
        )
    else:
        if row.verdict != "unavailable":
            row = with_side_effects(row, case.subject(device, dtype), generators)
    return replace(row, library=case.framework.name, mode="forward" if is_forward else "reverse")


def _runs(case: FunctionCase, device: str, dtype: HostDType | None) -> bool:
    try:
        case.subject(device, dtype).call()
    except Exception:
        return False
    return True
