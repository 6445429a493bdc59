"""A right backward pass is linear in the upstream gradient. This finds one that is not."""

import numpy as np

from workbench.checks.evidence import Tables
from workbench.checks.mistakes.findings import SIDE, Finding, headings, jacobian_tables
from workbench.checks.mistakes.jacobians import CLEAR, Jacobians
from workbench.checks.scales import rms


def ignored(jacobians: Jacobians) -> Finding | None:
    ones = (jacobians.upstreams[0] != 0) * 1.0
    factors = np.array([0.0, 1.0, 2.0])
    found, true = jacobians.backward(factors[:, None] * ones), jacobians.slopes @ ones
    gradient = f"the gradient for {jacobians.name}"
    if jacobians.explained_by(found[:, :1]):
        message = (
            f"{gradient} is the same whatever gradient comes in: multiply the local derivative by "
            "the upstream gradient"
        )
    elif (np.abs(found[:, 0]) > CLEAR * jacobians.tolerance).any():
        message = (
            f"part of {gradient} is there even when the incoming gradient is 0: multiply every "
            "term by the upstream gradient"
        )
    elif _pooled(jacobians):
        message = (
            f"{gradient} uses only the total of the incoming gradient: multiply each output's "
            "derivative by its own element of the upstream gradient"
        )
        evidence = jacobian_tables(jacobians, "The backward pass treats every output alike.")
        return Finding("ignores-upstream", message, evidence)
    else:
        return None

    lines = np.sort(np.argsort(-np.abs(found[:, 0]), kind="stable")[:SIDE])
    evidence = Tables(
        f"The gradient for {jacobians.name} when every element of the upstream gradient g is 0, 1 "
        "or 2. It should grow in proportion, from 0.",
        headings(jacobians, lines),
        tuple(f"g = {factor:g}" for factor in factors),
        {"backward pass": found[lines].T, "finite differences": np.outer(factors, true[lines])},
    )
    return Finding("ignores-upstream", message, evidence)


def _pooled(jacobians: Jacobians) -> bool:
    """Whether the gradient is the true one for an upstream gradient replaced by its mean."""
    predicted = np.outer(jacobians.slopes.sum(1), jacobians.upstreams.mean(1))
    return bool(rms(predicted) > rms(jacobians.tolerance)) and jacobians.explained_by(predicted)
