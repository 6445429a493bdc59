"""What every framework promises the layers above it. The expected values are worked by hand."""

import inspect

import numpy as np
import pytest

from tests.frameworks.dialects import dialect
from workbench.frameworks import framework_named, framework_of, owner_of
from workbench.frameworks.numpy import NumPy

A, B, G = (np.float32(each) for each in ([0.5, -1, 2], [3, 0.25, -2], [1, -2, 0.5]))


def product(a, b):
    return a * a * b


@pytest.fixture(params=["workbench", "torch", "jax", "numpy"])
def framework(request):
    if request.param == "numpy":
        return NumPy(lambda a, b, g: (2 * a * b * g, a * a * g))
    dialect(request.param)
    return framework_named(request.param)


def leaves(framework):
    return [framework.leaf(framework.from_host(x.copy(), "cpu"), True) for x in (A, B)]


def traced(framework, function, tracked=(True, True)):
    trace, given = framework.trace(), zip("ab", (A, B), tracked, strict=True)
    with framework.computing():
        inputs = [
            trace.input(name, framework.leaf(framework.from_host(x.copy()), is_tracked), is_tracked)
            for name, x, is_tracked in given
        ]
        trace.close(framework.outputs(trace.watch(function, *inputs)))
        trace.backward([G])
    return trace, inputs


@pytest.mark.parametrize("dtype", ["float16", "float32", "float64", "int32", "bool"])
def test_values_go_to_the_host_and_back_in_their_own_dtype(framework, dtype):
    values = np.arange(6).reshape(2, 3).T.astype(dtype)
    with framework.computing(has_float64=True):
        x = framework.from_host(values.copy(), "cpu")
        back, facts = framework.to_host("x", x), framework.describe(x)
    assert framework.is_tensor(x)
    assert framework.is_float(x) == dtype.startswith("float")
    assert (facts.shape, facts.device, back.dtype) == ((3, 2), "cpu", dtype)
    np.testing.assert_array_equal(back, values)
    np.testing.assert_array_equal(framework.value(x), values)
    assert framework.joined([x, x]).tolist() == 2 * values.ravel().tolist()


def test_nothing_else_is_taken_for_a_tensor_and_no_proxy_is_woken(framework):
    class Proxy:
        __class__ = property(lambda _: pytest.fail("it was woken"))

    for x in (1.5, [1.5], None, Proxy()):
        assert not any([framework.is_tensor(x), framework.is_module(x), owner_of(x)])


def test_the_cpu_is_there_and_another_device_is_an_answer_not_an_error(framework):
    assert "cpu" in framework.all_devices()
    assert np.dtype("float64") in framework.probe("cpu").dtypes
    missing = framework.probe("cuda")
    assert isinstance(missing, Exception) or missing.hardware


def test_vjp(framework):
    def run(inputs):
        return framework.outputs(product(*inputs))

    with framework.computing():
        found = framework.vjp(run, leaves(framework), [0, 1], [G])
    np.testing.assert_allclose(framework.joined(found), [*(2 * A * B * G), *(A * A * G)])


def test_a_trace_has_the_values_and_gradients_of_the_call(framework):
    trace, (a, b) = traced(framework, product)
    (result,) = trace.results
    np.testing.assert_array_equal(result.value, A * A * B)
    np.testing.assert_array_equal(result.edge.step.outputs[0].grad, G)
    for x, values, gradient in (a, A, 2 * A * B * G), (b, B, A * A * G):
        (leaf,) = trace.step_of(x).outputs
        np.testing.assert_array_equal(leaf.value, values)
        np.testing.assert_allclose(leaf.grad, gradient)
    for at, step in enumerate(trace.graph):
        assert set(step.parents) <= set(trace.graph[:at])
        uses = (zip(each.edges, each.sent, strict=True) for each in trace.graph[at + 1 :])
        if sent := [np.asarray(g) for use in uses for edge, g in use if edge == (step, 0)]:
            np.testing.assert_allclose(sum(sent), step.outputs[0].grad)


def test_a_tensor_tells_its_framework_however_it_is_nested(lib):
    assert framework_of("f", {"w": [(1, lib.array(A))]}) is framework_named(lib.key)


def test_jvp_and_an_input_that_is_not_used(lib):
    framework = framework_named(lib.key)
    with framework.computing():
        (tangent,) = framework.jvp(lambda x: [product(*x)], leaves(framework), 0, lib.array(G))
        (unused,) = framework.vjp(lambda x: [x[0] * 2], leaves(framework), [1], [G])
    np.testing.assert_allclose(framework.joined([tangent, unused]), [*(2 * A * B * G), 0, 0, 0])


def test_steps_that_need_no_gradient_are_traced_with_their_lines(lib):
    def f(a, b):
        wave = lib.ops.sin(b)
        return a * wave

    trace, _ = traced(framework_named(lib.key), f, tracked=(True, False))
    leaf, node = trace.graph
    (first, second), line = node.operands, inspect.getsourcelines(f)[1]
    assert (first.edge.step, second.edge) == (leaf, None)
    assert second.maker.name.lower() == "sin"
    assert [step.place.source.line for step in (second.maker, node)] == [line + 1, line + 2]
    assert trace.steps.index(second.maker) < trace.steps.index(node)
    np.testing.assert_allclose(second.value, np.sin(B), rtol=1e-6)
    np.testing.assert_allclose([np.asarray(x) for x in node.saved.values()], [np.sin(B)], rtol=1e-6)


def test_a_custom_rule_is_one_step_that_can_run_again(lib):
    cube = lib.rule(lambda x: x * x * x, lambda x, g: 7 * g)
    trace, _ = traced(framework_named(lib.key), lambda a, b: cube(a))
    _, step = trace.graph
    assert ("Slip" in step.name, step.rule.is_custom) == (True, True)
    np.testing.assert_array_equal(step.sent[0], 7 * G)
    np.testing.assert_array_equal(np.ravel(step.run(lib.array(B))), B**3)


def test_a_later_write_does_not_reach_what_was_traced(eager):
    def f(a, b):
        y = a + b
        y *= 2
        y.data.add_(1)
        return y + 0

    trace, _ = traced(framework_named(eager.key), f)
    values = [
        np.asarray(step.outputs[0].value).tolist() for step in trace.graph if not step.is_leaf
    ]
    assert values == [each.tolist() for each in (A + B, 2 * (A + B), 2 * (A + B) + 1)]
