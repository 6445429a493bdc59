"""The cases of `gradcheck`: a function, its backward pass for order 2, and its forward mode."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.backends.protocol import DeviceUnavailableError, HostDType, Shape
from workbench.checks.arrays import Floats
from workbench.checks.case import Case
from workbench.checks.measuring.groups import spread_of
from workbench.checks.rows import random_upstream
from workbench.checks.scales import epsilon, finite, norm
from workbench.checks.subjects.arguments import Argument
from workbench.checks.subjects.function import FunctionSubject
from workbench.checks.subjects.subject import Subject, coarsest
from workbench.checks.subjects.tangents import TangentSubject
from workbench.frameworks.protocol import Framework, Processor


class FunctionCase(Case):
    def __init__(
        self,
        name: str,
        function: Callable[..., Any],
        arguments: Sequence[Argument],
        framework: Framework,
        modules: Sequence[tuple[str, Any]] = (),
    ) -> None:
        """`modules` are those that the function reaches, under the names that it has for them."""
        self.name, self.function, self.arguments = name, function, arguments
        self.framework, self.modules = framework, modules
        self.upstream_names = tuple(each.name for each in arguments if each.role == "upstream")
        checked = [argument for argument in arguments if argument.is_checked]
        self.device = checked[0].device
        self.dtype = coarsest([argument.value.dtype for argument in checked])
        self.notes = tuple(
            f"{argument.name} does not require grad, so it was held fixed"
            for argument in arguments
            if argument.role == "input"
            and argument.has_gradient
            and not argument.is_checked
            and not argument.is_left_out
        )
        self._subjects: dict[tuple[str, str, bool], FunctionSubject] = {}

    def probe(self, device: str) -> Processor | DeviceUnavailableError:
        return self.framework.probe(device)

    def subject(self, device: str, dtype: HostDType | None, widen: bool = False) -> FunctionSubject:
        """The same one each time, since it remembers what it saw of the function."""
        key = device, str(dtype), widen
        if key not in self._subjects:
            # On the inputs' own device none is moved: a function may take tensors from two devices.
            target = None if device == self.device else device
            arguments = [argument.placed(target, dtype, widen) for argument in self.arguments]
            self._subjects[key] = FunctionSubject(
                self.function, arguments, self.framework, device, lifts_casts=widen
            )
        return self._subjects[key]

    def expected_output(
        self, device: str, dtype: HostDType | None, seed: int
    ) -> tuple[str, Floats, Floats] | None:
        expected = super().expected_output(device, dtype, seed)
        return None if expected and self.subject("cpu", dtype).draws_by_dtype() else expected

    def widened(self, device: str, dtype: HostDType | None, shape: Shape) -> Subject | None:
        if self.is_another_function_in_float64(device, dtype):
            return None
        return super().widened(device, dtype, shape)

    def is_another_function_in_float64(self, device: str, dtype: HostDType | None) -> bool:
        """In PyTorch and JAX, a seed gives other numbers in another dtype."""
        try:
            own, wide = self.subject(self.device, dtype), self.subject(device, dtype, widen=True)
            distance = norm(finite(own.output - wide.output))
            return bool(distance > 1e-5 * norm(finite(wide.output))) and wide.draws_by_dtype()
        except Exception:  # If it does not run in float64, the trial finds that out.
            return False

    def nudged(self, seed: int) -> "FunctionCase":
        """The same function at inputs nearby, which lie on no kink."""
        rng, arguments = np.random.default_rng([seed, 5]), list(self.arguments)
        for i, argument in enumerate(arguments):
            if argument.is_checked:
                values = argument.value
                # Many roundings, or float16 would not move, and far less than the data's spread.
                size = epsilon(values.dtype) ** 0.4 * spread_of(values.astype(np.float64))
                moved = values + size * rng.standard_normal(values.shape)
                arguments[i] = replace(argument, value=np.asarray(moved, values.dtype))
        case = FunctionCase(self.name, self.function, arguments, self.framework, self.modules)
        case.order = self.order
        moved_off = "the inputs lie on a kink, so the gradient was checked at a point nearby"
        case.notes = (*self.notes, moved_off)
        return case

    def second_order(self, seed: int) -> "FunctionCase":
        """The backward pass as a function of the inputs and of the upstream gradients."""
        count, subject = len(self.arguments), self.subject(self.device, None)

        def gradients(*arguments: Any) -> Sequence[Any]:
            return subject.pull_back(list(arguments[:count]), arguments[count:], recorded=True)

        weights = subject.shaped_as_outputs(random_upstream(subject.output.shape, seed + 1))
        upstreams = [
            Argument(
                "upstream" if len(weights) == 1 else f"upstream {i}",
                values.astype(self.dtype),
                is_array=True,
                is_checked=values.size > 0,
                device=self.device,
                role="upstream",
            )
            for i, values in enumerate(weights)
        ]
        case = FunctionCase(
            f"{self.name} (order 2)", gradients, [*self.arguments, *upstreams], self.framework
        )
        case.order = 2
        return case


class ForwardModeCase(Case):
    """The same function, with its jvp in the place of its backward pass."""

    def __init__(self, case: FunctionCase, seed: int) -> None:
        self._case, self._seed = case, seed
        self.name, self.notes = f"{case.name} (forward mode)", case.notes

    def probe(self, device: str) -> Processor | DeviceUnavailableError:
        return self._case.probe(device)

    def subject(self, device: str, dtype: HostDType | None, widen: bool = False) -> Subject:
        return TangentSubject(self._case.subject(device, dtype, widen), self._seed)

    def expected_output(
        self, device: str, dtype: HostDType | None, seed: int
    ) -> tuple[str, Floats, Floats] | None:
        return self._case.expected_output(device, dtype, seed)

    def widened(self, device: str, dtype: HostDType | None, shape: Shape) -> Subject | None:
        if self._case.is_another_function_in_float64(device, dtype):
            return None
        return super().widened(device, dtype, shape)
