"""A failed check names the node, its module and its line, in every library."""

import numpy as np
import pytest

import workbench as wb
from tests.checks.rules import normal
from tests.frameworks.dialects import dialect, residual_net


def doubled_tanh(lib):
    return lib.rule(lib.ops.tanh, lambda x, g: 2 * g * (1 - lib.ops.tanh(x) ** 2))


def culprits(found):
    return [
        found.graph.nodes[at].name for at, m in found.graph.marks.items() if m.kind == "culprit"
    ]


def test_a_wrong_rule_is_named_beside_a_harmless_cut(lib):
    soften = doubled_tanh(lib)

    def f(x):
        peak = lib.stop(x.max())
        total = peak + lib.ops.log(lib.ops.exp(x - peak).sum())
        return soften(x * 1.5) * total

    found = wb.gradcheck(f, lib.array(normal(5))).diagnosis
    assert (found.kind, "Slip" in found.node, found.module) == ("scale", True, None)
    assert found.source.text == "return soften(x * 1.5) * total"
    assert culprits(found) == [found.node]


def test_a_cut_is_placed_where_it_is_made_and_not_where_it_is_used(lib):
    def f(x):
        powers = lib.ops.exp(x - lib.stop(x.max()))
        size = lib.stop((x * x).sum())
        root = lib.ops.sqrt(size + 1)
        return powers / powers.sum() * root

    found = wb.gradcheck(f, lib.array(normal(5))).diagnosis
    assert (found.kind, found.source.text) == ("missing-term", "size = lib.stop((x * x).sum())")
    assert found.node.lower().startswith("mul")


def test_a_trip_through_numpy(lib):
    def f(x):
        outside = np.asarray(lib.stop(x))
        wave = np.sin(outside)
        return x * (lib.ops.asarray(wave) if lib.key == "jax" else lib.ops.from_numpy(wave))

    found = wb.gradcheck(f, lib.array(normal(5))).diagnosis
    assert found.source.text == "outside = np.asarray(lib.stop(x))"


def test_the_path_that_a_rule_leaves_out_is_named(lib):
    both = lib.rule(lambda x: lib.ops.sin(x) + lib.ops.exp(x), lambda x, g: g * lib.ops.cos(x))
    found = wb.gradcheck(lambda x: both(x) * 2, lib.array(normal(5))).diagnosis
    assert (found.kind, "path through Exp" in found.message) == ("missing-term", True)


def test_a_wrong_rule_in_a_model_fails_only_what_lies_before_it(eager):
    model = residual_net(eager.ops.nn, 3, {1: doubled_tanh(eager)})
    report = wb.gradcheck(model, eager.array(normal(3, 6)))
    assert (report.diagnosis.node, report.diagnosis.module) == ("SlipBackward", "blocks.1.1")
    assert "in module blocks.1.1" in repr(report)
    passed = {each.name for each in report.rows[0].comparisons if each.verdict == "pass"}
    after = ("1.2", "2.0", "2.2")
    assert passed == {f"blocks.{at}.{name}" for at in after for name in ("weight", "bias")}


def under_no_grad(ops, x):
    with ops.no_grad():
        return x.tanh()


def overwritten(ops, x):
    x.data.mul_(3)
    return x


def as_a_number(ops, x):
    spread = x.std().item()
    return x.tanh() + x / spread


def as_a_new_leaf(ops, x):
    return x.detach().requires_grad_().tanh()


def into_a_slice(ops, x):
    out = ops.zeros_like(x)
    out[:1] = x[:1]
    out[1:] = x[1:].detach()
    return out


@pytest.mark.parametrize(
    ("cut", "line"),
    [
        (under_no_grad, "return x.tanh()"),
        (overwritten, "x.data.mul_(3)"),
        (as_a_number, "spread = x.std().item()"),
        (as_a_new_leaf, "return x.detach().requires_grad_().tanh()"),
        (into_a_slice, "out[1:] = x[1:].detach()"),
    ],
)
def test_each_way_out_of_the_graph_is_found_in_a_model(eager, cut, line):
    model = residual_net(eager.ops.nn, 2, {0: lambda x: cut(eager.ops, x)})
    x = eager.array(normal(3, 6))
    found = wb.gradcheck(lambda x: model(x)["loss"], x, wrt="blocks.0.0").diagnosis
    assert (found.module, found.source.text) == ("blocks.0.1", line)


def test_a_rule_that_reads_a_tensor_that_it_was_not_given(eager):
    def f(x):
        return eager.rule(lambda y: y * x, lambda y, g: g * x)(x.sin())

    found = wb.gradcheck(f, eager.array(normal(4))).diagnosis
    assert (found.node, "besides its inputs" in found.message) == ("SlipBackward", True)


def test_a_hook_blames_no_node(eager):
    def f(x):
        y = (x * 2).relu()
        y.register_hook(lambda g: 3 * g)
        return y.exp()

    found = wb.gradcheck(f, eager.array([0.0, 1.0, -1.0, 0.5])).diagnosis
    assert (found.kind, found.node, found.source) == ("scale", None, None)


def test_an_op_of_torch_library_with_the_names_of_its_schema(torch):
    @torch.library.custom_op("locating::wave", mutates_args=())
    def wave(x: torch.Tensor, pitch: float) -> torch.Tensor:
        return (pitch * x).sin()

    def keep(ctx, inputs, output):
        ctx.x, ctx.pitch = inputs[0].detach(), inputs[1]

    wave.register_autograd(lambda ctx, g: (g * (ctx.pitch * ctx.x).cos(), None), setup_context=keep)
    model = residual_net(torch.nn, 2, {1: lambda x: wave(x, 2.5)})
    found = wb.gradcheck(model, torch.tensor(normal(3, 6)).float()).diagnosis
    assert ("locating_wave" in found.node, found.module) == (True, "blocks.1.1")
    assert "pitch = 2.5" in found.message


def test_an_op_with_an_output_that_has_no_gradient_is_not_blamed_for_a_cut(torch):
    def attend(q, v):
        value = v.data
        return torch.nn.functional.scaled_dot_product_attention(q, q, value)

    q, v = torch.tensor(normal(2, 1, 1, 3, 4)).float()
    assert wb.gradcheck(attend, q, v).diagnosis.source.text == "value = v.data"


@pytest.mark.parametrize("transform", ["jit", "vmap", "checkpoint", "scan"])
def test_a_jax_rule_under_a_transformation(jax, transform):
    soften = doubled_tanh(dialect("jax"))

    def inner(x):
        return soften(2 * x) + x

    def step(carry, x):
        return carry, inner(x)

    is_a_loop = transform == "scan"
    f = (
        jax.jit(lambda x: jax.lax.scan(step, 0, x)[1])
        if is_a_loop
        else getattr(jax, transform)(inner)
    )
    found = wb.gradcheck(f, jax.numpy.array([0.3, -0.4])).diagnosis
    assert (found.kind, found.node, found.source.text) == (
        "scale",
        "Slip",
        "return soften(2 * x) + x",
    )


def test_a_custom_jvp_in_an_equinox_model_under_jit(jax):
    eqx = pytest.importorskip("equinox")
    sine = jax.custom_jvp(lambda x: jax.numpy.sin(x))
    sine.defjvps(lambda t, _, x: -t * jax.numpy.cos(x))

    class Wave(eqx.Module):
        def __call__(self, x, key=None):
            return sine(x)

    model = eqx.nn.Sequential([eqx.nn.Linear(2, 2, key=jax.random.key(0)), Wave()])
    report = wb.gradcheck(eqx.filter_jit(lambda net, x: net(x)), model, jax.numpy.ones(2))
    assert (report.diagnosis.kind, report.diagnosis.module) == ("sign", "layers.1")


def test_a_cut_in_a_flax_model(jax):
    linen = pytest.importorskip("flax.linen")

    class Gate(linen.Module):
        def __call__(self, x):
            return x * jax.lax.stop_gradient(x)

    class Net(linen.Module):
        @linen.compact
        def __call__(self, x):
            return Gate(name="gate")(linen.Dense(2)(x))

    x = jax.numpy.ones(2)
    found = wb.gradcheck(jax.jit(Net().apply), Net().init(jax.random.key(0), x), x).diagnosis
    assert (found.module, found.source.text) == ("gate", "return x * jax.lax.stop_gradient(x)")


def test_a_harmless_cut_is_not_blamed_for_a_later_one_that_spoils_its_gradient(lib):
    def softmax(x):
        powers = lib.ops.exp(x - lib.stop(x.max()))
        total = lib.stop(powers.sum())
        return powers / total

    for seed in range(4):
        found = wb.gradcheck(softmax, lib.array(normal(5)), seed=seed).diagnosis
        assert found.source.text == "total = lib.stop(powers.sum())"


def test_a_trip_through_numpy_is_told_from_a_number_that_is_only_logged(torch):
    def f(x):
        outside = x.detach().numpy()
        x.abs().max().item()
        return x + torch.from_numpy(np.sin(outside))

    found = wb.gradcheck(f, torch.randn(5)).diagnosis
    assert found.source.text == "outside = x.detach().numpy()"


def test_a_detached_output_is_named_among_several(lib):
    found = wb.gradcheck(lambda x: (x * 2, lib.stop(x * 3)), lib.array(normal(3))).diagnosis
    assert found.message.startswith("Float output 2 of 2 depends on x")


def test_a_path_starts_at_the_model_whatever_else_holds_it_and_whatever_self_is_called(eager):
    nn, slip = eager.ops.nn, doubled_tanh(eager)

    class Odd(nn.Module):
        def forward(this, x):
            return slip(x)

    model = nn.Sequential(nn.Linear(3, 3), Odd())
    holder = nn.Sequential(nn.Tanh(), nn.Tanh(), model)
    assert wb.gradcheck(holder[2], eager.array(normal(2, 3))).diagnosis.module == "1"


def test_in_a_model_that_is_all_the_librarys_the_line_is_the_modules_own(torch):
    layer = torch.nn.Embedding(4, 3, scale_grad_by_freq=True)
    found = wb.gradcheck(torch.nn.Sequential(layer), torch.tensor([1, 1, 2])).diagnosis
    assert (found.module, "F.embedding" in found.source.text) == ("0", True)


def test_a_cut_is_followed_through_the_views_inside_a_composite_op(torch):
    def f(weights, values):
        constant = values.detach() * 1
        return weights @ constant  # It expands and reshapes, with no other op between.

    found = wb.gradcheck(f, torch.randn(2, 2, 3, 3), torch.randn(2, 2, 3, 2)).diagnosis
    assert found.source.text == "constant = values.detach() * 1"
