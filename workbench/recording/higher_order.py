"""The graph of a gradient: what backward builds when it is itself recorded."""

from dataclasses import replace

from workbench.autograd.engine import walk
from workbench.recording.capture import record
from workbench.recording.recording import Recording

_NOTE = (
    "This is the graph that create_graph=True builds for the gradient. Backward through it gives "
    "second derivatives: here, those of the gradient's sum."
)


def record_gradient(run: Recording, position: int) -> Recording:
    """Run backward again with `create_graph`, and record what arrives at one node."""
    target, title = run.grad_fns[position], run.nodes[position].title
    seeds = [
        ((run.grad_fns[node], output), target._wrap(seed._array, seed._backend))
        for (node, output), seed in zip(run.roots, run.seeds, strict=True)
    ]
    if run.nodes[position].cut_off or not all(
        node.has_values or node.checkpointed for node in run.grad_fns[position + 1 :]
    ):
        raise RuntimeError(
            "backward() has released values that this needs. Run the forward pass again, and "
            "show it before calling backward()"
        )
    steps = walk(seeds, create_graph=True, inspecting=True)
    arrived = next((step.upstreams for step in steps if step.node is target), ())
    gradients = [g._new_handle() for g in arrived if g is not None and g.requires_grad]
    if not gradients:
        raise ValueError(
            f"the gradient at {title} is a constant, so it has no graph and all second "
            "derivatives through it are 0"
        )
    gradients[0].name = f"∂L/∂{run.nodes[position].label or 'y'}"
    inner = record(gradients, upstream=[g._filled(1) for g in gradients])
    labels = {node: copy.label for node, copy in zip(run.grad_fns, run.nodes, strict=True)}
    nodes = tuple(
        replace(copy, label=labels.get(node) or copy.label)
        for node, copy in zip(inner.grad_fns, inner.nodes, strict=True)
    )
    return replace(inner, nodes=nodes, notes=(_NOTE, *inner.notes))
