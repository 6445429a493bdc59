"""The Python side of a view, whatever hosts it. widgets/src/transport.ts is the other side."""

import dataclasses
import itertools
import math
from abc import ABC, abstractmethod
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from workbench.frameworks.values import Value
from workbench.recording.summary import summarise

Json: TypeAlias = dict[str, Any]

MOST_ELEMENTS_SENT = 2**17  # 1 MiB in one message.
OUT_OF_DATE = "this view is out of date: run its cell again"

# Never reused, so that a request from an older scene cannot get another tensor's values.
_tensor_ids = itertools.count()


class Reply(NamedTuple):
    data: Json | None
    buffers: tuple[bytes, ...] = ()


class _Offered(NamedTuple):
    value: Value
    measured: NDArray[np.bool_] | None


class Presenter(ABC):
    """Describes its subject as a scene, and hands out the tensors in it piece by piece."""

    scene: Json  # As in widgets/src/scene.ts.

    def __init__(self) -> None:
        self._offered: dict[int, _Offered] = {}
        self._embedded: dict[int, Presenter] = {}  # By the "id" in their scenes.

    @abstractmethod
    def picture(self) -> str:
        """The view as SVG, for where nothing can run."""

    @abstractmethod
    def text(self) -> str:
        """The view in words, for where not even a picture can be shown."""

    def standalone_scene(self) -> Json:
        """The scene for a host with no kernel, which answers only "summary" and "slice"."""
        return self.scene

    def answer(self, kind: str, body: Json) -> Reply:
        if "graph" in body:
            return self._find_embedded(body["graph"]).answer(kind, body)
        match kind:
            case "summary":
                return self._summary(self._find(body["tensor"]))
            case "slice":
                return self._slice(self._find(body["tensor"]), body["spans"])
        raise ValueError(f"this view has no answer to a {kind!r} request")

    def _embed(self, inner: "Presenter") -> Json:
        """The scene of a graph that is shown within this view. Its requests are passed on."""
        self._offered.update(inner._offered)
        inner._offered, inner._embedded = self._offered, self._embedded
        self._embedded[inner.scene["id"]] = inner
        return inner.scene

    def _find_embedded(self, id: int) -> "Presenter":
        if id not in self._embedded:
            raise LookupError(OUT_OF_DATE)
        return self._embedded[id]

    def _offer(self, value: Value, measured: NDArray[np.bool_] | None = None) -> Json:
        """A reference by which the view can ask for `value`. Only `measured` elements count."""
        id = next(_tensor_ids)
        self._offered[id] = _Offered(
            value, None if measured is None or measured.all() else measured
        )
        return {"id": id, "shape": value.shape, "dtype": value.dtype, "released": value.released}

    def _find(self, id: int) -> _Offered:
        if id not in self._offered:
            raise LookupError(OUT_OF_DATE)
        return self._offered[id]

    def _summary(self, offered: _Offered) -> Reply:
        value, measured = offered
        if measured is None:
            return Reply(dataclasses.asdict(summarise(value)))
        summary = summarise(Value.on_host(value.numpy()[measured]))
        if summary.first_non_finite is not None:
            index = np.argwhere(measured)[summary.first_non_finite]
            summary.first_non_finite = tuple(index.tolist())
        return Reply(dataclasses.asdict(summary))

    def _slice(self, offered: _Offered, requested: list[list[int]]) -> Reply:
        value, measured = offered
        spans = tuple(range(*span) for span in requested)
        if len(spans) != len(value.shape) or not all(
            0 <= span.start < span.stop <= length and span.step > 0
            for span, length in zip(spans, value.shape, strict=True)
        ):
            raise IndexError(f"the spans {requested} do not lie within shape {value.shape}")
        if (count := math.prod(map(len, spans))) > MOST_ELEMENTS_SENT:
            raise ValueError(
                f"asked for {count:,} elements; at most {MOST_ELEMENTS_SENT:,} are sent"
            )

        elements = value.read(spans)
        # Every dtype fits one of these two exactly, so the view needs no others.
        wire = np.dtype("<f8" if elements.dtype.kind == "f" else "<i8")
        buffers = [elements.astype(wire).tobytes()]
        if measured is not None:
            buffers.append(Value.on_host(measured).read(spans).tobytes())
        return Reply({"dtype": wire.name}, tuple(buffers))


def finite_or_none(number: float) -> float | None:
    """JSON has no NaN and no Inf."""
    return float(number) if math.isfinite(number) else None
