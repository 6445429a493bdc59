"""Checking the engine's own ops on this machine's devices, as `workbench check --all` does."""

import functools
import importlib
import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

from workbench.checks.functions import gradcheck
from workbench.checks.op_samples import Sample
from workbench.checks.options import DevicesLike, DTypesLike
from workbench.checks.report import Report, Row
from workbench.checks.side_effects import RaisedAtAProbe


def check_ops(
    samples: Iterable[Sample], devices: DevicesLike = "all", dtypes: DTypesLike = "all"
) -> Report:
    """One report on them all, with the diagnosis of the first that fails."""
    rows, diagnosis = list[Row](), None
    for sample in samples:
        report = gradcheck(_as_function(sample), sample.arguments, devices=devices, dtypes=dtypes)
        rows += [_without_the_expected(row, sample) for row in report.rows]
        diagnosis = diagnosis or report.diagnosis
    return Report(tuple(rows), diagnosis)


def _without_the_expected(row: Row, sample: Sample) -> Row:
    """An op is right to refuse a dtype that it does not offer, and values outside its domain."""
    if row.dtype == "float16" and not sample.takes_float16 and row.verdict == "inconclusive":
        reason = "decompositions take no float16"
        return replace(row, verdict="unavailable", reason=reason, advice="Use float32")
    if row.verdict == "pass":
        notes = (note for note in row.notes if not isinstance(note, RaisedAtAProbe))
        return replace(row, notes=tuple(notes))
    return row


def _as_function(sample: Sample) -> Callable[..., Any]:
    op: Any = functools.reduce(
        getattr, sample.path.split("."), importlib.import_module("workbench")
    )
    name = sample.path.rpartition(".")[2]
    is_in_place = name == "__setitem__" or (name.endswith("_") and not name.endswith("__"))

    def result_of(input: Any, others: Sequence[Any]) -> Any:
        if is_in_place:
            written = input.clone()
            op(written, *others, **sample.keywords)
            return written
        if inspect.isdatadescriptor(op):
            return getattr(input, name)
        return op(input, *others, **sample.keywords)

    def function(input: Any, *others: Any) -> Any:
        result = result_of(sample.before(input) if sample.before else input, others)
        result = sample.after(result) if sample.after else result
        return result + input if sample.is_flat else result

    function.__name__ = sample.path
    return function
