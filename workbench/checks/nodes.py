"""`check_node`: checking the rule of one node, apart from the graph around it."""

from dataclasses import replace

from workbench.autograd.graph import GradFn
from workbench.checks.functions import gradcheck
from workbench.checks.options import DevicesLike, DTypesLike
from workbench.checks.report import Report, Row
from workbench.frameworks.isolation import isolated
from workbench.frameworks.native.replay import NoReplayError, replay_of


def check_node(
    grad_fn: GradFn,
    devices: DevicesLike | None = "all",
    *,
    dtypes: DTypesLike | None = None,
    order: int = 1,
    seed: int = 0,
) -> Report:
    """Compare one node's backward rule with finite differences of its own op.

    It runs on the inputs that the node kept or saved. Random values stand in for the others, and
    each row says so. If that cannot be done, the report is inconclusive and gives the reason.
    """
    if not isinstance(grad_fn, GradFn):
        raise TypeError(
            f"check_node: expected a node, got {type(grad_fn).__name__}; "
            "write check_node(y.grad_fn), for a y that requires grad"
        )
    try:
        with isolated():
            function, inputs, notes = replay_of(grad_fn)
        if not any(getattr(x, "requires_grad", False) and x.numel() for x in inputs):
            raise NoReplayError("the node's inputs are empty", "Give it some elements")
    except NoReplayError as error:
        _, dtype, backend = grad_fn.outputs[0]
        row = Row(
            grad_fn.name(),
            backend.name,
            dtype.name,
            "inconclusive",
            hardware=backend.hardware,
            is_software=backend.is_software,
            reason=error.reason,
            advice=error.advice,
        )
        return Report((row,))

    report = gradcheck(
        function, tuple(inputs), devices=devices, dtypes=dtypes, order=order, seed=seed
    )
    rows = (
        row if row.verdict == "unavailable" else replace(row, notes=(*notes, *row.notes))
        for row in report.rows
    )
    return replace(report, rows=tuple(rows))
