"""Mistakes in using the engine that other code must recognise, whatever the message says."""

from enum import Enum, auto


class Misuse(Enum):
    """A mark on a plain RuntimeError. A subclass would put its own name in every hint."""

    NO_GRAPH = auto()  # Differentiating a tensor that does not require grad.
    LEAF_RULE = auto()  # A change that a leaf does not allow, or that only a leaf does.
    GRADIENT_SHAPE = auto()

    def error(self, message: str) -> RuntimeError:
        error = RuntimeError(message)
        vars(error)["misuse"] = self
        return error

    def caused(self, error: Exception) -> bool:
        return getattr(error, "misuse", None) is self
