"""The kernel's side of the JupyterLab panel. widgets/src/extension/kernel.ts calls `answer`.

It is called as a user expression, which takes no cell number and waits its turn behind running
cells. There is no connection, so there is nothing to set up again after a restart.
"""

import json
from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import JSON

from workbench.views.display import presenter_for
from workbench.views.export import page_for
from workbench.views.presenter import Json
from workbench.views.variables import describe_variables
from workbench.views.widget import View, find_view


def answer(request: str) -> JSON:
    """A failure is an answer too. Raised, it would replace the error that `%debug` looks at."""
    shell: Any = get_ipython()
    try:
        reply = {"data": _serve(json.loads(request), shell.user_ns)}
    except (Exception, KeyboardInterrupt) as error:
        reply = {"error": str(error) or type(error).__name__}
    return JSON(reply)  # type: ignore[no-untyped-call]


def _serve(request: Json, namespace: Json) -> object:
    match request:
        case {"kind": "list"}:
            return describe_variables(namespace)
        case {"kind": "open", "name": str(name)}:
            bundle, _ = _open(name, namespace)._repr_mimebundle_()
            return bundle
        case {"kind": "close", "view": str(id)}:
            if view := find_view(id):
                view.close()
            return None
        case {"kind": "export", "view": str(id)}:
            if not (view := find_view(id)) or view.presenter is None:
                raise LookupError("This view has closed. Reload it, and then export it.")
            return page_for(view.presenter)
    raise ValueError(
        f"The kernel has no answer to {request.get('kind')!r}. Install the same release of "
        "autograd-workbench in the kernel as in JupyterLab."
    )


def _open(name: str, namespace: Json) -> View:
    if name not in namespace:
        raise LookupError(f"The kernel has no variable {name}. Run the cell that makes it.")
    return View(presenter_for(namespace[name], name))
