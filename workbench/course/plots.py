"""Figures that follow the notebook's theme, and are drawn again when a control moves."""

import html
import inspect
import io
import re
from collections.abc import Callable
from typing import Any

import ipywidgets
import matplotlib
from cycler import cycler
from IPython.display import display
from matplotlib.figure import Figure

from workbench.views.widget import MARKER_TYPE

# Stands for the theme's text colour while matplotlib draws, and is replaced in the SVG.
INK = "#010101"
# Told apart with any colour vision, and dark enough for white as well as light enough for black.
COLOURS = ("#2f8fd6", "#e07b00", "#00a074", "#c465a0", "#8a8a8a")
STYLE: Any = {
    "axes.edgecolor": INK,
    "axes.grid": True,
    "axes.labelcolor": INK,
    "axes.prop_cycle": cycler(color=COLOURS),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": "medium",
    "axes.axisbelow": True,
    "font.size": 13,
    "grid.alpha": 0.12,
    "grid.color": INK,
    "legend.fontsize": 12,
    "legend.frameon": False,
    "lines.linewidth": 2.2,
    "svg.fonttype": "path",
    "text.color": INK,
    "xtick.color": INK,
    "ytick.color": INK,
}
INCHES = (10, 3.9)  # About the width of a notebook's cell.

Draw = Callable[..., None]


def plot(**controls: Any) -> Callable[[Draw], Draw]:
    """Show what the decorated function draws, under the given ipywidgets controls.

    A parameter that is named after a control gets its value. Each of the others gets a matplotlib
    Axes, from left to right. Labelled lines go into one legend below, and the docstring describes
    the figure to a screen reader.
    """

    def show(draw: Draw) -> Draw:
        display(Plot(draw, controls))  # type: ignore[no-untyped-call]
        return draw

    return show


class Plot(ipywidgets.VBox):  # type: ignore[misc]
    """The controls and the picture. A saved notebook keeps the picture as it first was."""

    def __init__(self, draw: Draw, controls: dict[str, Any]) -> None:
        self._draw, self.controls = draw, controls
        self._summary = inspect.getdoc(draw) or draw.__name__
        self._first = self._as_svg()
        self.picture = ipywidgets.HTML(self._themed(self._first))
        for name, control in controls.items():
            if not isinstance(control, ipywidgets.ToggleButtons):  # Those speak for themselves.
                control.description = control.description or name.replace("_", " ")
            control.style.description_width = "initial"
            control.layout.margin = "4px 24px 4px 2px"
            is_slider = hasattr(control, "orientation")
            control.layout.width = "380px" if is_slider else "max-content"
            control.observe(self._redraw, "value")
        row = ipywidgets.HBox(list(controls.values()), layout={"flex_flow": "row wrap"})
        super().__init__([row, self.picture])

    def _as_svg(self) -> str:
        values = {name: control.value for name, control in self.controls.items()}
        panels = [name for name in inspect.signature(self._draw).parameters if name not in values]
        with matplotlib.rc_context(STYLE):
            figure = Figure(figsize=INCHES, layout="constrained")
            axes = figure.subplots(1, len(panels), squeeze=False)[0]
            self._draw(**dict(zip(panels, axes, strict=True)), **values)
            named = {
                label: line
                for each in axes
                for line, label in zip(*each.get_legend_handles_labels(), strict=True)
            }
            if named:
                figure.legend(named.values(), named.keys(), loc="outside lower center", ncols=4)
            figure.savefig(svg := io.StringIO(), format="svg", transparent=True)
        # Inside a page, matplotlib's style sheet would apply to every other SVG as well.
        return re.sub(r"^.*?(?=<svg)|<(style|metadata).*?</\1>", "", svg.getvalue(), flags=re.S)

    def _themed(self, svg: str) -> str:
        style = "color: var(--jp-content-font-color1); max-width: 100%; height: auto"
        tag = f'<svg role="img" aria-label="{html.escape(self._summary)}" style="{style}"'
        return svg.replace("<svg", tag, 1).replace(INK, "currentColor")

    def _redraw(self, change: object) -> None:
        try:
            self.picture.value = self._themed(self._as_svg())
        except Exception as error:  # Raised in a callback, it would reach only Jupyter's log.
            self.picture.value = f"<pre>{html.escape(f'{type(error).__name__}: {error}')}</pre>"

    def __repr__(self) -> str:
        return self._summary

    def _repr_mimebundle_(self, **kwargs: Any) -> Any:
        still = self._first.replace("<svg", '<svg style="background: white"', 1)
        return super()._repr_mimebundle_(**kwargs) | {"image/svg+xml": still, MARKER_TYPE: {}}
