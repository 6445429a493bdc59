"""Assembling a kernel's WGSL from the files in kernels/.

A file names the library files that it needs on `// include` lines; series.wgsl comes from
series.py. Every kernel also gets:

- `Source` and `Target`, the types in its input and output buffers;
- `Value`, the type that it computes in, with the arithmetic of float.wgsl or integer.wgsl;
- `load`, from Source to Value, and `store`, from Value to Target.
"""

import functools
import re
from importlib import resources
from typing import NamedTuple

from workbench.backends.array_module import DOUBLE, HALF, SINGLE
from workbench.backends.protocol import HostDType
from workbench.backends.wgpu.array import INT32, INT64, stored_as
from workbench.backends.wgpu.series import series_source

_TYPES = {INT32: "i32", INT64: "vec2<u32>", HALF: "f16", SINGLE: "f32", DOUBLE: "f64"}
_INCLUDE = re.compile(r"^// include (\w+)\.wgsl$", re.MULTILINE)


class Kernel(NamedTuple):
    """All that tells one compiled shader from another. Shapes are no part of it."""

    name: str
    source: HostDType
    target: HostDType
    variant: str = ""  # Stands for $variant in the file.
    library: str | None = None  # One more file, on which `variant` depends.
    workgroup: int = 128  # A GPU core holds few workgroups, so smaller ones may not fill it.


def assemble(kernel: Kernel) -> str:
    source, target = stored_as(kernel.source), stored_as(kernel.target)
    if DOUBLE in (source, target):
        arithmetic = "float64"
    else:
        arithmetic = "float32" if "f" in (source.kind, target.kind) else "integer"
    body = _read(kernel.name).replace("$variant", kernel.variant)
    wanted = ["launch", arithmetic, *_INCLUDE.findall(body)]
    if target == HALF:
        wanted.append("half")
    if kernel.library:
        wanted.append(kernel.library)
    parts: dict[str, str] = {}
    while wanted:
        name = wanted.pop()
        if name == "series":
            parts[name] = series_source(double=arithmetic == "float64")
        elif name not in parts:
            parts[name] = _read(f"library/{name}")
            wanted += _INCLUDE.findall(parts[name])
    header = _header(source, target, arithmetic != "integer", kernel.workgroup)
    return "\n".join([header, *parts.values(), body])


def _header(source: HostDType, target: HostDType, in_floats: bool, workgroup: int) -> str:
    integer = "from_i32(x)" if source == INT32 else "x"
    if source.kind == "f":
        load = "Value(x)"
    else:
        load = f"from_integer({integer})" if in_floats else integer
    integer = "to_integer(x)" if in_floats else "x"
    stores = {INT32: f"bitcast<i32>({integer}.x)", INT64: integer, HALF: "to_half(x)"}
    return f"""{"enable f16;" if HALF in (source, target) else ""}
const WORKGROUP = {workgroup}u;
alias Source = {_TYPES[source]};
alias Target = {_TYPES[target]};
fn load(x: Source) -> Value {{ return {load}; }}
fn store(x: Value) -> Target {{ return {stores.get(target, "Target(x)")}; }}
"""


@functools.cache
def _read(name: str) -> str:
    return resources.files(__package__).joinpath(f"kernels/{name}.wgsl").read_text("utf-8")
