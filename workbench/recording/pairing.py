"""Which node of one recording answers to which of another.

The graphs need not be equal: a narrow dtype can add casts, and a kernel replaces many nodes.
"""

import difflib
from collections import Counter
from collections.abc import Mapping, Sequence

from workbench.frameworks.trace import op_name
from workbench.recording.nodes import Node


def counterparts(ours: Sequence[Node], theirs: Sequence[Node]) -> dict[int, int]:
    """By position, in our order. Leaves go by name, and ops by the leaves that they depend on."""
    pairs = _leaves(ours, theirs)
    ours_of = {other: own for own, other in pairs.items()}
    left, right = _op_keys(ours, {at: at for at in pairs}), _op_keys(theirs, ours_of)
    # Branches may run in either order, so an op that is alone of its kind needs no sequence. Its
    # numbers tell x * 2 from x * 3, but must not keep an op from a twin in which one is wrong.
    pairs |= _unique_pairs(left, right)
    pairs |= _unique_pairs(_with_numbers(left, ours), _with_numbers(right, theirs))
    taken = set(pairs.values())
    left = {at: key for at, key in left.items() if at not in pairs}
    right = {at: key for at, key in right.items() if at not in taken}
    return dict(sorted((pairs | _in_sequence(left, right)).items()))


def _with_numbers(keys: Mapping[int, object], nodes: Sequence[Node]) -> dict[int, object]:
    def numbers(node: Node) -> str:
        held = (node.constants | node.saved).values()
        scalars = [x.numpy().item() for x in held if x.shape == () and not x.released]
        return repr([node.settings, scalars if None in node.inputs else ()])

    return {at: (key, numbers(nodes[at])) for at, key in keys.items()}


def _leaves(ours: Sequence[Node], theirs: Sequence[Node]) -> dict[int, int]:
    pairs: dict[int, int] = {}

    def unpaired() -> list[dict[int, Node]]:
        sides = (ours, set(pairs)), (theirs, set(pairs.values()))
        return [
            {at: n for at, n in enumerate(nodes) if n.is_leaf and at not in used}
            for nodes, used in sides
        ]

    for name in (_label, _name_in_model):
        keys = (
            {at: (name(n), n.shape) for at, n in side.items() if name(n)} for side in unpaired()
        )
        pairs |= _unique_pairs(*keys)
    # What is left may have been renamed. If one side has more, order cannot tell which.
    rest = [{at: node.shape for at, node in leaves.items()} for leaves in unpaired()]
    counts = [Counter(shapes.values()) for shapes in rest]
    sure = [{at: s for at, s in shapes.items() if counts[0][s] == counts[1][s]} for shapes in rest]
    return pairs | _in_sequence(*sure)


def _label(node: Node) -> str:
    return node.label


def _name_in_model(node: Node) -> str:
    """Two copies of a model differ in the variable that begins their parameters' labels."""
    return node.label.partition(".")[2] if node.is_parameter else ""


def _unique_pairs(left: Mapping[int, object], right: Mapping[int, object]) -> dict[int, int]:
    """The positions of each key that occurs once on either side."""
    ours, theirs = Counter(left.values()), Counter(right.values())
    where = {key: at for at, key in right.items()}
    return {at: where[key] for at, key in left.items() if ours[key] == theirs[key] == 1}


def _op_keys(nodes: Sequence[Node], paired_leaves: dict[int, int]) -> dict[int, object]:
    """A set of paired leaves is held as the bits of an integer."""
    bits = {leaf: 1 << rank for rank, leaf in enumerate(sorted(paired_leaves.values()))}
    depends: list[int] = []
    for at, node in enumerate(nodes):
        depends.append(bits[paired_leaves[at]] if at in paired_leaves else 0)
        for link in filter(None, node.inputs):
            depends[at] |= depends[link.node]
    return {
        at: (op_name(node.name), node.shape, depends[at])
        for at, node in enumerate(nodes)
        if not node.is_leaf and depends[at]
    }


def _in_sequence(left: Mapping[int, object], right: Mapping[int, object]) -> dict[int, int]:
    ours, theirs, keys = list(left), list(right), [list(side.values()) for side in (left, right)]
    if keys[0] == keys[1]:
        return dict(zip(ours, theirs, strict=True))
    blocks = difflib.SequenceMatcher(None, keys[0], keys[1]).get_matching_blocks()
    return {ours[a + at]: theirs[b + at] for a, b, size in blocks for at in range(size)}
