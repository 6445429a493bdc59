"""Jacobians reproduce the certified standard deviations of NIST's nonlinear regressions.

At the certified parameters they are s · √diag((JᵀJ)⁻¹), with s the residual standard deviation.
"""

import re
from math import pi

import numpy as np
import pytest

import workbench as wb
from tests.nist import nist_folder


def polynomial(coefficients, x):
    return sum(c * x**power for power, c in enumerate(coefficients))


def rational(b, x):
    above = len(b) // 2 + 1
    return polynomial(b[:above], x) / (1 + x * polynomial(b[above:], x))


def saturation(b, x):
    return b[0] * (1 - wb.exp(-b[1] * x))


def damped_hyperbola(b, x):
    return wb.exp(-b[0] * x) / (b[1] + b[2] * x)


def decays(b, x):
    return (b[::2] * wb.exp(-b[1::2] * x[:, None])).sum(1)


def decay_and_peaks(b, x):
    height, centre, width = b[2:].view(2, 3).T
    return decays(b[:2], x) + wb.exp(-(((x[:, None] - centre) / width) ** 2)) @ height


def cycles(b, x):
    period, of_cos, of_sin = wb.cat([b.new_full((1,), 12), b[1:]]).view(3, 3).T
    angle = 2 * pi * x[:, None] / period
    return b[0] + angle.cos() @ of_cos + angle.sin() @ of_sin


MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": saturation,
    "Chwirut1": damped_hyperbola,
    "Chwirut2": damped_hyperbola,
    "DanWood": lambda b, x: b[0] * x ** b[1],
    "ENSO": cycles,
    "Eckerle4": lambda b, x: b[0] / b[1] * wb.exp(-0.5 * ((x - b[2]) / b[1]).square()),
    "Gauss1": decay_and_peaks,
    "Gauss2": decay_and_peaks,
    "Gauss3": decay_and_peaks,
    "Hahn1": rational,
    "Kirby2": rational,
    "Lanczos1": decays,
    "Lanczos2": decays,
    "Lanczos3": decays,
    "MGH09": lambda b, x: b[0] * x * (x + b[1]) / (x * (x + b[2]) + b[3]),
    "MGH10": lambda b, x: b[0] * wb.exp(b[1] / (x + b[2])),
    "MGH17": lambda b, x: b[0] + wb.exp(-x.outer(b[3:])) @ b[1:3],
    "Misra1a": saturation,
    "Misra1b": lambda b, x: b[0] * (1 - (1 + b[1] * x / 2) ** -2),
    "Misra1c": lambda b, x: b[0] * (1 - (1 + 2 * b[1] * x).rsqrt()),
    "Misra1d": lambda b, x: b.prod() * x / (1 + b[1] * x),
    "Nelson": lambda b, time, heat: b[0] - b[1] * time * wb.exp(-b[2] * heat),
    "Rat42": lambda b, x: b[0] * wb.sigmoid(b[2] * x - b[1]),
    "Rat43": lambda b, x: b[0] / (1 + wb.exp(b[1] - b[2] * x)) ** (1 / b[3]),
    "Roszman1": lambda b, x: b[0] - b[1] * x - wb.atan(b[2] / (x - b[3])) / pi,
    "Thurber": rational,
}


def read(name):
    """The certified parameters, their standard deviations, s, and the predictors."""
    text = (nist_folder() / "nonlinear" / f"{name}.dat").read_text()
    rows = re.findall(r"^\s*b\d+ =\s+\S+\s+\S+\s+(\S+)\s+(\S+)", text, re.MULTILINE)
    parameters, deviations = np.array(rows, float).T
    residual = float(re.search(r"Residual Standard Deviation:\s+(\S+)", text)[1])
    data = np.loadtxt(text.rpartition("Data:")[2].splitlines()[1:])
    return parameters, deviations, residual, data.T[1:]


def test_every_set_has_a_model():
    assert {path.stem for path in (nist_folder() / "nonlinear").glob("*.dat")} == set(MODELS)


@pytest.mark.parametrize("name", MODELS)
def test_the_certified_standard_deviations(name):
    parameters, certified, residual, predictors = read(name)
    for jacobian in (wb.func.jacrev, wb.func.jacfwd):
        J = jacobian(MODELS[name])(wb.tensor(parameters), *map(wb.tensor, predictors))
        # JᵀJ = RᵀR. Forming it would square the condition number.
        found = residual * wb.linalg.inv(wb.linalg.qr(J).R).norm(dim=1)
        np.testing.assert_allclose(found.numpy(), certified, rtol=1e-8)
