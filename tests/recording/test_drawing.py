"""Layout, DOT and SVG."""

import itertools
import subprocess
import sys
from xml.etree import ElementTree

import pytest

import workbench as wb
from workbench.recording import LayoutError, Mark
from workbench.recording.drawing import layout

AWKWARD_NAMES = [
    "<script>alert(1)</script>",
    '"]; a -> b [x="',
    "back\\slash\\N\\",
    "&lt; & σ 重み",
]


def texts(svg):
    return [each.text for each in ElementTree.fromstring(svg).findall(".//{*}text")]


def drawn_by_graphviz(dot):
    """In another process: once pygraphviz is loaded, opening wgpu can crash this one."""
    script = (
        "import sys, pygraphviz\n"
        "graph = pygraphviz.AGraph(string=sys.stdin.buffer.read().decode())\n"
        "sys.stdout.buffer.write(graph.draw(format='svg', prog='dot'))"
    )
    return subprocess.check_output([sys.executable, "-c", script], input=dot)


def standardised(name="x"):
    x = wb.tensor([[1.0, 2.0], [4.0, 8.0]], requires_grad=True, name=name)
    return wb.record((x - x.mean(0)) / x.std(0))


def recurrence(steps):
    weight = state = wb.ones(2, requires_grad=True)
    for _ in range(steps):
        state = (state * weight).tanh()
    return wb.record(state)


def test_boxes_do_not_overlap_and_arrows_point_down():
    laid = layout.lay_out(standardised().nodes)
    for a, b in itertools.combinations(laid.boxes, 2):
        assert 2 * abs(a.x - b.x) >= a.width + b.width or 2 * abs(a.y - b.y) >= a.height + b.height
    edges = [(arrow.tail, arrow.head) for arrow in laid.arrows]
    assert sorted(edges) == [(0, 1), (0, 2), (0, 3), (1, 2), (2, 4), (3, 4)]
    assert all(laid.boxes[tail].y < laid.boxes[head].y for tail, head in edges)


def test_a_value_used_twice_by_one_op_has_two_arrows():
    x = wb.ones(2, requires_grad=True)
    first, second = layout.lay_out(wb.record(x * x).nodes).arrows
    assert first.line != second.line


def test_a_much_used_weight_is_drawn_beside_each_use():
    laid = layout.lay_out(recurrence(100).nodes)
    drawn = [position for position, box in enumerate(laid.boxes) if box.node == 0]
    assert len(drawn) == 101  # The first step uses it twice.
    assert sorted(arrow.tail for arrow in laid.arrows if arrow.tail in drawn) == drawn


def test_too_large_a_graph_is_refused_but_still_gives_dot(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "NODE_LIMIT", 2000)
    run = recurrence(1000)
    with pytest.raises(LayoutError, match=r"2,001 nodes, and at most 2,000"):
        run.save(tmp_path / "graph.svg")
    assert not (tmp_path / "graph.svg").exists()
    assert run.to_dot().count("->") == 3000


def test_a_slow_layout_is_tried_again_more_simply_and_then_given_up(monkeypatch):
    nodes, (_, fallback) = standardised().nodes, layout.ATTEMPTS
    monkeypatch.setattr(layout, "ATTEMPTS", ((0, {}), fallback))
    assert len(layout.lay_out(nodes).arrows) == 6
    monkeypatch.setattr(layout, "ATTEMPTS", ((0, {}),))
    with pytest.raises(LayoutError, match="Show a smaller part"):
        layout.lay_out(nodes)


def test_a_broken_graphviz_is_reported_with_its_cure(monkeypatch, tmp_path):
    (tmp_path / "pygraphviz.py").write_text("raise ImportError('no wheel for this machine')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    with pytest.raises(LayoutError, match=r"no wheel for this machine.*workbench doctor"):
        layout.lay_out(standardised().nodes)


def test_an_svg_is_saved_with_no_graphviz_program(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", "")
    standardised().save(tmp_path / "graph.svg")
    words = texts((tmp_path / "graph.svg").read_bytes())
    assert {"x", "(2, 2)", "StdBackward", "saves input, output"} <= set(words)


def test_the_suffix_chooses_the_format(tmp_path):
    run = standardised()
    run.save(str(tmp_path / "graph.dot"))
    assert "StdBackward" in texts(drawn_by_graphviz((tmp_path / "graph.dot").read_bytes()))
    with pytest.raises(ValueError, match=r"graph\.png.*\.svg"):
        run.save(tmp_path / "graph.png")


def test_a_mark_is_in_the_dot_too():
    assert "✗ look here" in standardised().marked({1: Mark("culprit", "look here")}).to_dot()


@pytest.mark.parametrize("name", AWKWARD_NAMES)
def test_names_stay_text_in_svg_and_dot(name, tmp_path):
    run = standardised(name)
    run.save(tmp_path / "graph.svg")
    assert name in texts((tmp_path / "graph.svg").read_bytes())
    svg = drawn_by_graphviz(run.to_dot().encode())
    assert (svg.count(b'class="node"'), svg.count(b'class="edge"')) == (5, 6)
    assert name in texts(svg)


def test_control_characters_and_long_names_do_not_break_the_picture(tmp_path):
    standardised("a\0b\nc\ud800" + "d" * 1000).save(tmp_path / "graph.svg")
    assert "a b c " + "d" * 33 + "…" in texts((tmp_path / "graph.svg").read_bytes())


def test_an_interrupt_stops_the_layout_and_its_child(tmp_path):
    endless = tmp_path / "endless.py"
    endless.write_text(
        "import os, signal, sys, time; sys.stdin.read()\n"
        "open('child', 'w').write(str(os.getpid()))\n"
        "os.kill(os.getppid(), signal.SIGINT); time.sleep(100)"
    )
    program = f"""
import os, signal, workbench as wb
from workbench.recording.drawing import layout
signal.signal(signal.SIGINT, signal.default_int_handler)
run = wb.record(wb.ones(2, requires_grad=True).sum())
real, layout._GRAPHVIZ = layout._GRAPHVIZ, {str(endless)!r}
try:
    run.save("first.svg")
except KeyboardInterrupt:
    print(os.WTERMSIG(os.waitpid(int(open("child").read()), 0)[1]) == signal.SIGKILL)
layout._GRAPHVIZ = real
run.save("second.svg")
"""
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == "True\n"
    assert [file.name for file in tmp_path.glob("*.svg")] == ["second.svg"]
