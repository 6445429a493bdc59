"""Large graphs in few boxes."""

import pytest

import workbench as wb
from workbench import nn
from workbench.recording.drawing.folding import Fold, span_of
from workbench.recording.drawing.outline import OVERVIEW, Outliner


def titles(run, name=OVERVIEW):
    parts = [item.part for item in Outliner(run.nodes).outline(name).items]
    return [part.title if isinstance(part, Fold) else run.nodes[part].title for part in parts]


def recurrence(steps=300):
    weight, state = wb.eye(2, requires_grad=True), wb.ones(2)
    for _ in range(steps):
        state = (state @ weight + state @ weight.T).tanh()
    return wb.record(state.sum())


def nested_loops():
    state = wb.ones(2, requires_grad=True)
    for _ in range(5):
        state = state.sin()
        for _ in range(20):
            state = state * wb.ones(2, requires_grad=True)
    return wb.record(state.sum())


def transformer():
    model = nn.Sequential(*[nn.TransformerEncoderLayer(4, 2, 8) for _ in range(3)])
    tokens = wb.ones(3, 1, 4, requires_grad=True)
    return wb.record(model(tokens).sum())


def no_pattern():
    scope = {"x": wb.ones(1, requires_grad=True)}
    exec("x = x.sin()\n" * 200, scope)
    return wb.record(scope["x"])


def test_a_loop_folds_into_rounds_with_its_weight_beside_them():
    assert titles(recurrence()) == [
        *(f"rounds {start + 1} to {start + 100}" for start in (0, 100, 200)),
        "SumBackward",
        "weight",
    ]


def test_an_inner_loop_folds_within_each_round():
    assert titles(nested_loops()).count("loop × 20") == 5


def test_modules_fold_by_name_and_open_in_place():
    run = transformer()
    assert titles(run) == ["0", "1", "2", "SumBackward", "tokens"]
    assert {"0", "1.self_attn", "1.linear1", "2"} <= set(titles(run, "0.1"))


@pytest.mark.parametrize("build", [recurrence, nested_loops, transformer, no_pattern])
def test_every_node_can_be_reached_and_no_drawing_loses_one(build):
    run = build()
    outliner, count = Outliner(run.nodes), len(run.nodes)
    for position in [*range(0, count, 23), count - 1]:
        outline = outliner.outline(outliner.showing(position))
        parts = [item.part for item in outline.items]
        assert position in parts
        assert len(parts) <= 60
        assert {at for part in parts for at in span_of(part)} == set(range(count))
        assert {end for edge in outline.edges for end in edge[:2]} == set(range(len(parts)))


@pytest.mark.parametrize("name", ["99", "x", "-1", "1"])
def test_a_fold_that_does_not_exist_is_refused(name):
    with pytest.raises(LookupError, match="no fold"):
        Outliner(recurrence(20).nodes).outline(name)
