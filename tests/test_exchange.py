"""Tensors among other libraries, and how they print."""

import copy
import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import workbench as wb


def test_numbers_and_arrays(device):
    x = wb.tensor([[1.5, 2]], device=device, requires_grad=True) * 2
    assert np.asarray(x).tolist() == x.numpy().tolist() == [[3, 4]]
    assert np.asarray(x, dtype=np.int32).dtype == np.int32
    assert (float(x[0, 0]), int(x[0, 1]), bool(x.sum()), f"{x.mean():.2f}") == (3, 4, True, "3.50")
    assert "abc"[wb.tensor(1, device=device)] == "b"
    with pytest.raises(RuntimeError, match=r"shape \(1, 2\) is not one number"):
        bool(x)


def test_an_array_on_the_left_keeps_the_graph():
    x = wb.ones(2, requires_grad=True)
    (np.array([2, 3], np.float32) * x + np.float64(2) * x).sum().backward()
    assert x.grad.tolist() == [4, 5]


def test_dlpack_gives_a_copy_in_both_directions():
    torch = pytest.importorskip("torch")
    x = wb.arange(6.0).reshape(2, 3).T
    theirs = torch.from_dlpack(x)
    ours = wb.from_dlpack(theirs)
    theirs += 1
    assert ours.tolist() == x.tolist() == np.from_dlpack(x).tolist() == [[0, 3], [1, 4], [2, 5]]
    with pytest.raises(BufferError):
        np.from_dlpack(x, copy=False)


def test_matplotlib_draws_tensors(device):
    figure = pytest.importorskip("matplotlib.figure").Figure()
    axes = figure.subplots()
    x = wb.tensor([0.0, 1, 1, 3], device=device, requires_grad=True)
    assert axes.plot(x, x * x)[0].get_xydata()[:, 1].tolist() == [0, 1, 1, 9]
    assert axes.plot([y for y in x])[0].get_xydata()[:, 1].tolist() == [0, 1, 1, 3]  # noqa: C416
    assert axes.scatter(x, -x, c=x).get_offsets()[3].tolist() == [3, -3]
    assert axes.hist(x, bins=3)[0].tolist() == [1, 2, 1]
    assert axes.imshow(x.reshape(2, 2)).get_array().tolist() == [[0, 1], [1, 3]]


def test_pickle_and_deepcopy_give_independent_leaves(device):
    x = wb.tensor([1.0, 2], device=device, requires_grad=True, name="x")
    x.sum().backward()
    deep = copy.deepcopy(x)
    assert deep.grad.tolist() == [1, 1]
    for twin in (pickle.loads(pickle.dumps(x)), deep):
        assert (twin.name, twin.device, twin.requires_grad) == ("x", device, True)
        twin.data += 1
        twin.sum().backward()
        assert (twin.tolist(), x.tolist(), x.grad.tolist()) == ([2, 3], [1, 2], [1, 1])
    with pytest.raises(RuntimeError, match="detach"):
        copy.deepcopy(x * 2)


class MadeByObject(wb.Tensor):
    def __new__(cls, *data):
        return object.__new__(cls)


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
def test_every_pickle_protocol_gives_a_working_tensor_of_the_same_class(protocol):
    for x in (wb.ones(2), wb.nn.Parameter(wb.ones(2)), MadeByObject([1, 1])):
        twin = pickle.loads(pickle.dumps(x.requires_grad_(), protocol))
        (twin * 3).sum().backward()
        assert (type(twin), twin.grad.tolist()) == (type(x), [3, 3])


def test_operators_have_their_help_and_can_be_pickled():
    assert wb.Tensor.__mul__.__doc__ == wb.mul.__doc__
    for method in (wb.Tensor.__mul__, wb.Tensor.__rsub__, wb.Tensor.__neg__, wb.exp):
        assert pickle.loads(pickle.dumps(method)) is method


def test_a_pickle_from_the_first_release_still_opens():
    file = Path(__file__).with_name("stored") / "tensor_and_model.pickle"
    x, model, dtype = pickle.loads(file.read_bytes()).values()
    y = model(x)
    y.backward()
    assert (x.name, y.item(), x.grad.tolist(), dtype) == ("x", 9, [2, 3], wb.float16)


def test_dtypes_and_devices_survive_pickling():
    assert pickle.loads(pickle.dumps(wb.float16)) is wb.float16
    assert copy.deepcopy(wb.device("cpu")) == "cpu"


def test_the_text_form():
    x = wb.tensor([[1.0, 2.5], [3, 4]], requires_grad=True, name="x")
    assert repr(x) == "tensor([[1. , 2.5],\n        [3. , 4. ]], requires_grad=True, name='x')"
    assert repr(x.sum()) == "tensor(10.5, grad_fn=<SumBackward>)"
    assert repr(wb.zeros(0, 3).double()) == "tensor([], shape=(0, 3), dtype=workbench.float64)"
    assert len(repr(wb.zeros(1000, 1000))) < 500


def test_the_html_form_shows_the_corners_and_keeps_text_as_text(device):
    x = wb.arange(5 * 100 * 100, device=device).reshape(5, 100, 100)
    x.name = "<script>"
    page = x._repr_html_()
    assert "&lt;script&gt;" in page
    assert "<script>" not in page
    assert all(f"<td>{value}</td>" in page for value in (0, 99, 9900, 29_999))
    assert "<td>5050</td>" not in page
    assert "and 2 more matrices" in page


def test_the_engine_and_the_checker_run_on_numpy_alone():
    code = """
import sys
before = set(sys.modules)
import workbench as wb
assert wb.gradcheck(wb.std, wb.randn(5))
assert wb.record(wb.randn(5, requires_grad=True).var()).nodes
loaded = {name.partition(".")[0] for name in set(sys.modules) - before}
print(sorted(n for n in loaded - sys.stdlib_module_names if "cython" not in n))
"""
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert run.stdout.strip() == "['numpy', 'workbench']"


def test_a_released_pickle_finds_every_public_name_wherever_it_lives_now():
    stored = pickle.loads(
        (Path(__file__).with_name("stored") / "every_public_name.pickle").read_bytes()
    )
    found = stored["functions"]
    assert len(found) > 150
    # These three are partial functions, which are stored by value.
    by_value = {
        name: each([1]).dtype for name, each in found.items() if each is not getattr(wb, name)
    }
    assert by_value == {
        "DoubleTensor": wb.float64,
        "FloatTensor": wb.float32,
        "LongTensor": wb.int64,
    }
    assert (stored["model"].activation, stored["device"]) == (wb.lerp, wb.device("cpu"))
    assert stored["optimizer"].param_groups[0]["params"][0] is stored["model"].weight
    drawn = [wb.rand(2, generator=g) for g in (stored["generator"], wb.Generator().manual_seed(5))]
    assert wb.equal(*drawn)
