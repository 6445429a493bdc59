"""Following a constant that moves with the inputs back to where it left the graph."""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from workbench.checks.diagnosis.ledger import Balance, Ledger
from workbench.frameworks.trace import Step
from workbench.frameworks.values import Value

COULD_EXPLAIN = 0.01  # A later cut that loses under this share is too slight to be another's cause.


class Cut(NamedTuple):
    origin: Step  # Where the value left the graph. Failing that, where it came back.
    taker: Step  # The node that takes it as a constant.
    operand: int
    lost: float  # The change in the loss that passes through it.
    is_origin_known: bool


class Cuts:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._origins: dict[Step, list[Step]] = {}  # For the steps outside the graph.
        self._exits: list[Step] = []  # So far, those by which moving values left the library.
        self.taken: dict[Step, dict[Step, int]] = {}  # For a node: by origin, the operand.
        for step in (*ledger.trace.steps, ledger.end):
            if step.edges:
                unseen = [at for at in range(len(step.operands)) if ledger.moves_unseen(step, at)]
                if unseen:
                    self.taken[step] = {o: at for at in unseen for o in self._behind(step, at)}
            elif step.node is None:
                self._follow(step)

    def _follow(self, step: Step) -> None:
        ledger = self._ledger
        moving = [at for at in range(len(step.operands)) if ledger.moves(step, at)]
        constants = [at for at in moving if ledger.is_constant(step.operands[at].edge)]
        origins = [origin for at in constants for origin in self._behind(step, at)]
        self._origins[step] = list(dict.fromkeys(origins + [step] * (constants != moving)))
        if moving and not step.outputs:
            self._exits.append(step)

    def _behind(self, step: Step, at: int) -> list[Step]:
        _, value, _, maker = step.operands[at]
        if maker is not None and self._origins.get(maker):
            return self._origins[maker]
        # It was computed outside the library. Its way out is named only where no other could be.
        entry = maker or step
        tests = (
            lambda way: isinstance(value, float) and _is_number(way.operands[0].value, value),
            lambda way: way.place.source == entry.place.source,
            lambda way: _is_shaped_alike(way.operands[0].value, value),
            lambda way: way.place.visits[-1:] == entry.place.visits[-1:],
            lambda way: True,
        )
        for test in tests:
            if ways := [self._origins[way] for way in self._exits if test(way)]:
                is_certain = len({origin.place.source for way in ways for origin in way}) == 1
                return ways[-1] if is_certain else [entry]
        return [entry]

    def gravest(self, balances: Mapping[Step, Balance]) -> Cut | None:
        """Some lose nothing, such as that of the maximum which a softmax subtracts.

        One constant may be used several times, and then it is the sum that counts.
        """
        takers: dict[Step, list[Step]] = defaultdict(list)
        for step in balances:
            for origin in self.taken.get(step, ()):
                takers[origin].append(step)
        cuts = []
        for origin in takers:
            amounts, tolerances, _ = zip(*map(balances.__getitem__, takers[origin]), strict=True)
            if abs(sum(amounts)) > sum(tolerances):
                taker = max(takers[origin], key=lambda step: abs(balances[step].amount))
                is_known = bool(self._origins.get(origin))
                cuts.append(Cut(origin, taker, self.taken[taker][origin], sum(amounts), is_known))
        # A cut spoils the gradients before it, and with those a harmless one seems to lose some.
        order = {step: at for at, step in enumerate((*self._ledger.trace.steps, self._ledger.end))}
        cuts.sort(key=lambda cut: -abs(cut.lost))
        for cut in cuts:
            first_use = min(order[step] for step in takers[cut.origin])
            later = (other for other in cuts if order[other.origin] > first_use)
            if not any(abs(other.lost) > COULD_EXPLAIN * abs(cut.lost) for other in later):
                return cut
        return None


def _is_shaped_alike(one: object, other: object) -> bool:
    return isinstance(one, Value) and one.size > 1 and one.shape == getattr(other, "shape", None)


def _is_number(value: object, number: float) -> bool:
    return isinstance(value, Value) and value.size == 1 and value.numpy().item() == number
