"""Writes through views. Each program runs under PyTorch too, which gives the expected values."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import workbench as wb


def chained_index(m, x, w):
    x[0][1] = 5
    return [x]


def row_in_place(m, x, w):
    row, column = x[1], x[:, 2]
    row += 1
    column *= w[0]
    return [x, row, column]


def views_outlive_their_base(m, x, w):
    flat, turned = x.view(-1), x.T
    del x
    flat[::2] = w
    return [flat, turned]


def detach_shares_values_only(m, x, w):
    y = x + w
    y.detach()[0].zero_()
    return [y]


def update_through_data(m, x, w):
    turned = w.unsqueeze(0).T
    w.data -= 0.5 * x[1]
    w.data[0] = 9
    return [w, turned * 1]


def update_under_no_grad(m, x, w):
    with m.no_grad():
        w -= 1
        w[1:].mul_(2)
    return [w * w]


def replaced_data_leaves_old_views_behind(m, x, w):
    row = x[0]
    x.data = x * 2
    row += 100
    return [x, row]


def reshape_copies_what_it_cannot_view(m, x, w):
    copied, viewed = x.T.reshape(-1), x[1].reshape(3, 1)
    copied += 1
    viewed -= 7
    return [x, copied]


def copies_are_apart(m, x, w):
    for copy in (x.clone(), x + 0, x[[0, 1]], x.T.contiguous(), x.flip(0), x.repeat(1, 1)):
        copy += 1
    return [x]


def filling_a_buffer_row_by_row(m, x, w):
    out = m.zeros_like(x)
    rows = [out[0], out[1]]
    for i in range(2):
        out[i] = x[i] * w + i
    return [out, rows[1]]


def overwriting_stops_the_gradient(m, x, w):
    y = x * w
    y[0] = 0
    y[1, 1:] += w[:2]
    return [y]


def a_view_made_a_leaf(m, x, w):
    leaf = x.view(3, 2).requires_grad_()
    (leaf * leaf).sum().backward()
    with m.no_grad():
        leaf -= leaf.grad
    return [leaf.detach(), x]


def outcome(m, program, device):
    x = m.arange(6.0, device=device).reshape(2, 3).clone()
    w = m.tensor([2.0, -1, 3], device=device, requires_grad=True)
    results = program(m, x, w)
    loss = sum((result * result).sum() for result in results)
    if loss.requires_grad:
        loss.backward()
    return [result.tolist() for result in results], None if w.grad is None else w.grad.tolist()


@pytest.mark.parametrize(
    "program",
    [
        chained_index, views_outlive_their_base, detach_shares_values_only, update_through_data,
        update_under_no_grad, replaced_data_leaves_old_views_behind, row_in_place, copies_are_apart,
        reshape_copies_what_it_cannot_view, filling_a_buffer_row_by_row, a_view_made_a_leaf,
        overwriting_stops_the_gradient,
    ],
)  # fmt: skip
def test_writes_act_as_in_pytorch(device, program):
    assert outcome(wb, program, device) == outcome(pytest.importorskip("torch"), program, "cpu")


VIEWS = [
    lambda x: x.transpose(0, -1),
    lambda x: x[..., ::2],
    lambda x: x[None, -1:],
    lambda x: x.reshape(-1),
    lambda x: x.reshape(x.shape[::-1]),
    lambda x: x.detach(),
    lambda x: x.contiguous(),
]


@settings(max_examples=150)
@given(st.lists(st.tuples(st.integers(0, 50), st.sampled_from([*VIEWS, None, None])), max_size=12))
def test_any_mix_of_views_and_writes_matches_pytorch(steps):
    def run(m):
        tensors = [m.arange(24.0).reshape(2, 3, 4)]
        for which, view in steps:
            x = tensors[which % len(tensors)]
            if view:
                tensors.append(view(x))
            else:
                x += m.arange(x.numel()).reshape(x.shape)
        return [(x.tolist(), x.is_contiguous()) for x in tensors]

    assert run(wb) == run(pytest.importorskip("torch"))


def test_an_old_graph_keeps_the_values_that_it_saw():
    w = wb.tensor([3.0], requires_grad=True)
    loss = w * w
    with wb.no_grad():
        w += 100
    loss.backward()
    assert w.grad.item() == 6


def test_the_users_array_is_copied_in_and_never_writable_out(device):
    data = np.ones(3, np.float32)
    x = wb.from_numpy(data).to(device)
    data[0] = 7
    out = x.numpy()
    if out.flags.writeable:
        out[1] = 7
    x += 1
    assert x.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda w, x: w.add_(1), "add_: a leaf that requires grad.*no_grad"),
        (lambda w, x: w[0].zero_(), "zero_: a leaf that requires grad, or a view of one"),
        (lambda w, x: x.expand(2, 3).add_(1), "share memory"),
        (lambda w, x: x.add_(wb.ones(2, 3)), r"shape \(2, 3\) does not fit"),
        (lambda w, x: x.long().div_(2), "float32 result .* does not fit into int64"),
        (
            lambda w, x: x.__setitem__(slice(2), wb.ones(3)),
            r"\(3,\) does not broadcast to shape \(2,\)",
        ),
    ],
)
def test_a_write_that_cannot_work_raises_and_changes_nothing(write, message):
    w, x = wb.ones(3, requires_grad=True), wb.ones(3)
    with pytest.raises(RuntimeError, match=message):
        write(w, x)
    assert w.tolist() == x.tolist() == [1, 1, 1]
