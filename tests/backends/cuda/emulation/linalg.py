"""cupy.linalg, which reports a failure only when cupyx.errstate asks it to."""

import contextlib
import threading

import numpy as np

from tests.backends.cuda.emulation.arrays import host_of, ndarray

_state = threading.local()


@contextlib.contextmanager
def errstate(*, linalg):
    previous, _state.linalg = getattr(_state, "linalg", "ignore"), linalg
    try:
        yield
    finally:
        _state.linalg = previous


def _factors(function, *matrices, **options):
    operands = [host_of(matrix) for matrix in matrices]
    if operands[0].dtype == np.float16:
        raise TypeError("float16 is unsupported in linalg")
    try:
        with np.errstate(all="ignore"):
            found = function(*operands, **options)
    except np.linalg.LinAlgError:
        if getattr(_state, "linalg", "ignore") == "raise":
            raise np.linalg.LinAlgError("Error reported in cuSOLVER") from None
        return ndarray(np.full_like(operands[-1], np.nan))
    return tuple(map(ndarray, found)) if isinstance(found, tuple) else ndarray(found)


def solve(a, b):
    if b.ndim > 1 and a.shape[:-1] != b.shape[:-1]:
        raise ValueError("CuPy's solve does not broadcast")
    return _factors(np.linalg.solve, a, b)


def slogdet(a):
    return _factors(np.linalg.slogdet, a)


def cholesky(a):
    return _factors(np.linalg.cholesky, a)


def qr(a):
    return _factors(np.linalg.qr, a)


def eigh(a):
    return _factors(np.linalg.eigh, a)


def svd(a, full_matrices=True):
    return _factors(np.linalg.svd, a, full_matrices=full_matrices)
