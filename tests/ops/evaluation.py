"""Making a catalogued call in either library, and comparing what comes back."""

import contextlib
import functools
import warnings
import zlib

import numpy as np
import pytest

import workbench as wb
from tests.ops.cases import Input

# Relative to the largest element of a result, or to 1 if that is larger.
TOLERANCE = {"float16": 3e-3, "float32": 5e-6, "float64": 1e-12}
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, ArithmeticError)


def leaves(tree):
    if isinstance(tree, dict):
        tree = list(tree.values())
    if isinstance(tree, list | tuple):
        return [leaf for branch in tree for leaf in leaves(branch)]
    return [tree]


def inputs_of(call):
    return [leaf for leaf in leaves((call.args, call.kwargs)) if isinstance(leaf, Input)]


def calls_for(form, backend, smooth_only=False):
    """The form's calls, but for those that insist on a dtype which the device lacks."""

    def dtypes_in(call):
        mentioned = leaves((getattr(wb, form.name, None), call.args, call.kwargs))
        named = [each.name for each in mentioned if isinstance(each, wb.dtype)]
        return {np.dtype(name) for name in named + [i.dtype for i in inputs_of(call) if i.dtype]}

    return [call for call in form.calls(smooth_only) if dtypes_in(call) <= backend.dtypes]


@functools.cache
def _drawn(inputs):
    rng, taken = np.random.default_rng(zlib.crc32(repr(inputs).encode())), set()
    return [each.draw(rng, taken) for each in inputs]


def _in_dtype(values, dtype):
    if values.dtype.kind == "f" and not dtype.startswith("float"):
        values = np.nan_to_num(values, posinf=4, neginf=-4)
        values = values > 0 if dtype == "bool" else np.sign(values) * np.ceil(2 * np.abs(values))
    return np.array(values, dtype)


def arrays_for(call, dtype):
    inputs = tuple(inputs_of(call))
    return [_in_dtype(x, i.dtype or dtype) for i, x in zip(inputs, _drawn(inputs), strict=True)]


def tensors_for(library, call, arrays, device="cpu"):
    return [
        library.tensor(x, device=device, requires_grad=each.grad and x.dtype.kind == "f")
        for each, x in zip(inputs_of(call), arrays, strict=True)
    ]


def strided(x):
    """The same values, as a view with gaps and with its dims in reverse order in memory."""
    order = tuple(reversed(range(x.ndim)))
    return wb.stack([x.permute(order)] * 2, -1)[..., 1].permute(order)


def invoke(form, library, call, tensors):
    remaining = iter(tensors)

    def filled(value):
        if isinstance(value, list | tuple):
            return type(value)(map(filled, value))
        if isinstance(value, wb.dtype):
            return getattr(library, value.name)
        return next(remaining) if isinstance(value, Input) else value

    args = filled(call.args)
    kwargs = {name: filled(value) for name, value in call.kwargs.items()}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # As for a variance of one element.
        return form(library, *args, **kwargs)


def to_numpy(value):
    return value.detach().numpy() if hasattr(value, "detach") else np.asarray(value)


def pattern(shape, seed):
    """Uneven weights, exact in every float dtype. Equal ones would hide a misplaced gradient."""
    rng = np.random.default_rng(seed)
    return np.asarray(rng.integers(4, 17, shape) * rng.choice([-1, 1], shape) / 16)


def like(library, values, x):
    return library.tensor(values, dtype=x.dtype, device=x.device)


def gradients(library, outputs, upstreams, inputs, create_graph=False):
    """One for each input, with zeros where the outputs do not depend on it."""
    pairs = [(y, g) for y, g in zip(outputs, upstreams, strict=True) if y.requires_grad]
    found = [None] * len(inputs)
    if pairs and inputs:
        found = library.autograd.grad(
            [y for y, _ in pairs],
            inputs,
            [g for _, g in pairs],
            create_graph=create_graph,
            allow_unused=True,
        )
    return [library.zeros_like(x) if g is None else g for x, g in zip(inputs, found, strict=True)]


def float_outputs(library, result):
    return [y for y in leaves(result) if library.is_tensor(y) and y.is_floating_point()]


def weighted_gradients(library, result, tensors):
    outputs = float_outputs(library, result)
    upstreams = [like(library, pattern(y.shape, n), y) for n, y in enumerate(outputs)]
    return gradients(library, outputs, upstreams, [x for x in tensors if x.requires_grad])


def tolerance_of(arrays):
    """That of the narrowest float among the arrays."""
    floats = [TOLERANCE[x.dtype.name] for x in arrays if x.dtype.kind == "f"]
    return max(floats, default=0)


def assert_close(what, found, expected, tolerance):
    assert found.shape == expected.shape, f"{what}: shape {found.shape}, not {expected.shape}"
    if found.dtype.kind != "f":
        tolerance = 0
    elif found.dtype != expected.dtype:
        with np.errstate(over="ignore"):  # What the dtype cannot hold is rightly infinite.
            rounded = expected.astype(found.dtype)
        expected = np.where(np.isinf(rounded), rounded, expected)
    scale = np.abs(expected[np.isfinite(expected)].astype(float)).max(initial=1)
    close = np.isclose(found.astype(float), expected, 0, tolerance * scale, equal_nan=True)
    assert close.all(), f"{what}: {found[~close][:4]}, not {expected[~close][:4]}"


def described(call):
    named = [f"{name}={value!r}" for name, value in call.kwargs.items()]
    return f"({', '.join([*map(repr, call.args), *named])})"


class Faults:
    """Lets one test go through many calls, and report all that fail."""

    def __init__(self):
        self.found, self.first, self.count = [], None, 0

    @contextlib.contextmanager
    def of(self, form, call, note=""):
        self.count += 1
        try:
            yield
        except Exception as error:
            self.first = self.first or error
            summary = str(error).partition("\nassert")[0]
            self.found.append(
                f"{form.path}{described(call)} {note}: {type(error).__name__}: {summary}"
            )

    def report(self):
        if self.found:
            heading = f"{len(self.found)} of {self.count} calls failed"
            raise pytest.fail.Exception("\n".join([heading, *self.found])) from self.first
