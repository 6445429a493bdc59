"""wb.func, against closed forms and against torch.func."""

import numpy as np
import pytest

import workbench as wb
from workbench import func
from workbench.tensors.nested import map_tensors


def cubic(x):
    return (x**3).sum()


def network(x, w):
    return (x @ w).tanh().std(0)


def with_dicts(parameters, x):
    y = parameters["scale"] * x.sin() + parameters["shift"]
    return {"y": y, "parts": (y.var(), x * 2)}


PROGRAMS = {
    "grad": lambda f, x, w: f.grad(lambda x, w: network(x, w).sum(), argnums=(1, 0))(x, w),
    "grad_and_value": lambda f, x, w: f.grad_and_value(lambda x: (cubic(x), x + 1), has_aux=True)(
        x
    ),
    "vjp": lambda f, x, w: f.vjp(network, x, w)[1](w[0]),
    "jvp": lambda f, x, w: f.jvp(network, (x, w), (x.cos(), w * w)),
    "jacrev": lambda f, x, w: f.jacrev(network, argnums=(0, 1))(x, w),
    "jacfwd": lambda f, x, w: f.jacfwd(network, argnums=1)(x, w),
    "hessian": lambda f, x, w: f.hessian(lambda x, w: network(x, w).prod(), (0, 1))(x, w),
    "third order": lambda f, x, w: f.jacfwd(f.jacrev(f.jacfwd(lambda v: v.std())))(x[0]),
    "forward over forward": lambda f, x, w: f.jacfwd(f.jacfwd(lambda v: v.softmax(0)))(x[0]),
    "dicts in reverse": lambda f, x, w: f.jacrev(with_dicts)(
        {"scale": w[0, 0], "shift": x[1]}, x[0]
    ),
    "dicts forward": lambda f, x, w: f.jacfwd(with_dicts, 1)(
        {"scale": w[0, 0], "shift": x[1]}, x[0]
    ),
}


def as_arrays(tree):
    if isinstance(tree, dict | tuple):
        return [
            a
            for item in (tree.values() if isinstance(tree, dict) else tree)
            for a in as_arrays(item)
        ]
    return [tree.numpy()]


@pytest.mark.parametrize("name", PROGRAMS)
def test_transforms_match_pytorch(device, name):
    torch = pytest.importorskip("torch")
    rng = np.random.default_rng(0)
    x, w = rng.normal(size=(3, 3)).astype(np.float32), rng.normal(size=(3, 2)).astype(np.float32)
    ours = PROGRAMS[name](func, wb.tensor(x, device=device), wb.tensor(w, device=device))
    theirs = PROGRAMS[name](torch.func, torch.tensor(x).double(), torch.tensor(w).double())
    for got, expected in zip(as_arrays(ours), as_arrays(theirs), strict=True):
        assert got.shape == expected.shape
        np.testing.assert_allclose(
            got, expected, rtol=1e-4, atol=1e-5 * (1 + np.abs(expected).max())
        )
    map_tensors(lambda y: y.requires_grad and pytest.fail("a result kept a graph"), ours)


def test_hvp():
    x, v = wb.tensor([1.0, 2]), wb.tensor([10.0, 1])
    assert func.hvp(cubic, (x,), (v,)).tolist() == func.hvp(cubic, x, v).tolist() == [60, 12]
    of_a, of_b = func.hvp(lambda a, b: (a * b * b).sum(), (x, x), (v, -v))
    assert (of_a.tolist(), of_b.tolist()) == ([-20, -4], [0, 0])


@pytest.mark.parametrize("function", [lambda x: (3 * x).sum(), wb.mean, lambda x: wb.tensor(1.0)])
def test_a_linear_or_constant_function_has_a_hessian_of_zeros(function):
    x = wb.tensor([1.0, 2])
    assert func.hessian(function)(x).tolist() == [[0, 0], [0, 0]]
    assert func.hvp(function, (x,), (x,)).tolist() == [0, 0]


@pytest.mark.parametrize("derivative", [func.grad, func.jacfwd])
def test_an_inner_derivative_does_not_see_the_outer_perturbation(derivative):
    def outer(x):
        return x * derivative(lambda y: x + y)(x)

    assert derivative(outer)(wb.tensor(5.0)).item() == 1


def test_results_can_be_differentiated_with_respect_to_captured_tensors():
    w = wb.tensor(2.0, requires_grad=True)
    slope = func.grad(lambda x: (w * x) ** 2)(wb.tensor(3.0))
    assert w.grad is None
    slope.backward()
    assert (slope.item(), w.grad.item()) == (24, 24)


def test_transforms_work_under_no_grad():
    with wb.no_grad():
        result = func.hessian(cubic)(wb.tensor([1.0, 2], requires_grad=True))
    assert (result.tolist(), result.requires_grad) == ([[6, 0], [0, 12]], False)


def test_tangents_in_a_dict_are_matched_by_key():
    one, zero = wb.tensor(1.0), wb.tensor(0.0)
    primals, tangents = {"a": one, "b": one}, {"b": one, "a": zero}
    assert func.jvp(lambda p: 2 * p["a"] + 5 * p["b"], (primals,), (tangents,))[1].item() == 5


def test_an_empty_input_has_an_empty_jacobian():
    for jacobian in (func.jacrev, func.jacfwd):
        assert jacobian(lambda x: x.sum() + wb.ones(2))(wb.zeros(0)).shape == (2, 0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: func.grad(wb.exp)(x), r"grad: .* one 0-d tensor, got shapes \[\(2,\)\]"),
        (lambda x: func.grad(cubic)(2.0), "float tensors"),
        (lambda x: func.grad(cubic)(x.long()), "float tensors"),
        (lambda x: func.grad(cubic, argnums=1)(x), "argnums=1"),
        (lambda x: func.grad(lambda x: 1.0)(x), "returned 1.0, not a tensor"),
        (lambda x: func.grad(cubic, has_aux=True)(x), r"\(output, aux\)"),
        (lambda x: func.jvp(cubic, x, x), "must be tuples"),
        (lambda x: func.jvp(cubic, (x,), (x[:1],)), "jvp: got tangents"),
        (lambda x: func.vjp(wb.exp, x)[1](x[0]), "vjp: got cotangents"),
    ],
)
def test_misuse_is_explained(call, message):
    with pytest.raises((RuntimeError, TypeError), match=message):
        call(wb.ones(2))
