"""A view as one HTML file that needs no kernel and no network.

The file holds the inline view's code, and the tensors that it would have asked the kernel for.
widgets/src/hosts/page.ts is the other side.
"""

import base64
import hashlib
import html
import json
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.frameworks.values import Value
from workbench.recording.wording import byte_size, counted, printable
from workbench.views.assets import read_asset
from workbench.views.display import presenter_for
from workbench.views.presenter import Json, Presenter

# Base64 adds a third, and the file should still fit in an email.
MOST_BYTES_EMBEDDED = 16_000_000

_PAGE = """\
<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{policy}">
<title>{title}</title>
<style>{style}</style>
</head>
<body>
<main class="wb-fills"></main>
<noscript><img alt="{text}" src="data:image/svg+xml;base64,{picture}"></noscript>
<footer>{footer}</footer>
<script type="application/json" id="contents">{contents}</script>
<script type="module">{script}</script>
</body>
</html>
"""


def export_html(subject: Any, /) -> str:
    """What `wb.show(subject)` shows, as the text of a web page that stands alone.

    Tensors are embedded smallest first, up to MOST_BYTES_EMBEDDED. The rest keep their shapes and
    statistics, and the page says so.
    """
    return page_for(presenter_for(subject))


def page_for(presenter: Presenter) -> str:
    script, style = read_asset("page.js"), read_asset("page.css")
    scene = presenter.standalone_scene()  # First, since it may offer more tensors.
    readable = {id: each for id, each in presenter._offered.items() if not each.value.released}
    arrays = _Arrays()
    tensors = {
        id: arrays.embed(*readable[id])
        for id in sorted(readable, key=lambda id: _bytes_of(readable[id].value))
    }
    contents = {
        "scene": scene,
        "summaries": {id: presenter.answer("summary", {"tensor": id}).data for id in readable},
        "tensors": tensors,
        "arrays": list(arrays.positions),
        "limit": byte_size(MOST_BYTES_EMBEDDED),
    }
    digest = _base64(hashlib.sha256(script.encode()).digest())
    return _PAGE.format(
        # The browser itself then refuses every request, and every script but this one.
        policy=f"default-src 'none'; script-src 'sha256-{digest}'; style-src 'unsafe-inline'; "
        "img-src data:; font-src data:",
        title=html.escape(printable(scene.get("title", "Gradient check"))),
        text=html.escape(printable(presenter.text())),
        picture=_base64(presenter.picture().encode()),
        footer=_footer(left_out=sum(each is None for each in tensors.values())),
        # With no "<" in it, no name can end the element.
        contents=json.dumps(contents, separators=(",", ":")).replace("<", r"\u003c"),
        style=style,
        script=script,
    )


class _Arrays:
    """The embedded elements. Tensors with equal bytes, as many saved ones have, share an entry."""

    def __init__(self) -> None:
        self.positions: dict[str, int] = {}
        self._room = MOST_BYTES_EMBEDDED

    def embed(self, value: Value, measured: NDArray[np.bool_] | None) -> Json | None:
        """Where the page finds a tensor's elements, or None if there is no room for them."""
        if _bytes_of(value) > MOST_BYTES_EMBEDDED:
            return None  # Without fetching it from its device.
        dtype = _page_dtype(value)
        elements = self._add(value.numpy().astype(dtype, copy=False))
        mask = None if measured is None else self._add(measured)
        if elements is None or (measured is not None and mask is None):
            return None
        return {"shape": value.shape, "dtype": dtype.name, "elements": elements, "measured": mask}

    def _add(self, array: NDArray[Any]) -> int | None:
        text = _base64(array.tobytes())
        if text not in self.positions and array.nbytes <= self._room:
            self.positions[text] = len(self.positions)
            self._room -= array.nbytes
        return self.positions.get(text)


def _page_dtype(value: Value) -> np.dtype[Any]:
    """The smallest of four that holds the elements exactly."""
    if value.dtype == "bool":
        return np.dtype("u1")
    if "int" in value.dtype:
        return np.dtype("<i8")
    return np.dtype("<f8" if value.dtype == "float64" else "<f4")


def _bytes_of(value: Value) -> int:
    return value.size * _page_dtype(value).itemsize


def _footer(left_out: int) -> str:
    made = "Made with Autograd Workbench. This file needs no network."
    if left_out == 0:
        return made
    return (
        f"{made} It holds up to {byte_size(MOST_BYTES_EMBEDDED)} of tensors, smallest first, "
        f"which leaves {counted(left_out, 'tensor')} with only shape and statistics."
    )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode("ascii")
