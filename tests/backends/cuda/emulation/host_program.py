"""RawModule for the host: g++ builds the CUDA source over shim.hpp, and launches are checked.

A GPU would run a launch with the wrong arguments and give garbage. Here it raises.
"""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np

from tests.backends.cuda.emulation.arrays import ndarray

_HERE = Path(__file__).parent
_COMPILER = [
    "g++", "-O2", "-march=native", "-shared", "-fPIC", "-fno-gnu-unique",
    "-Wall", "-Werror", "-Wno-unknown-pragmas",
    "-ffp-contract=fast",  # NVRTC fuses multiplications into additions too.
    "-U_FORTIFY_SOURCE", "-fcf-protection=none",  # Both forbid a jump to another stack.
]  # fmt: skip
_ASM = re.compile(r'asm\("([\w.]+) %0, %1;" : "=\w"\((\w+)\) : "\w"\((\w+)\)\);')
_KERNEL = re.compile(r'extern "C" __global__ void (?:__launch_bounds__\((\w+)\) )?(\w+)\(')
_MAX_THREADS, _MAX_BLOCKS = 1024, 2**31 - 1
# Each array is launched between two of these. It is NaN in every float type, so a read shows.
_MARGIN = b"\xff" * 256


class LaunchError(RuntimeError):
    """Something that is undefined behaviour on a GPU."""


def kernel_names(code):
    return [name for _, name in _KERNEL.findall(code)]


@functools.cache
def _build(code, options):
    body = _ASM.sub(lambda asm: f"{asm[2]} = ptx_{asm[1].replace('.', '_')}({asm[3]});", code)
    exports = "".join(f"\nEXPORT_KERNEL({name})" for name in kernel_names(code))
    text = (_HERE / "shim.hpp").read_text() + body + exports
    command = [*_COMPILER, "--std=c++17", *options, "-x", "c++", "-"]
    # The predefined macros name the compiler's version and this processor's instructions.
    macros = subprocess.run([*command, "-E", "-dM"], input=b"", capture_output=True).stdout
    digest = hashlib.sha256(macros + repr((command, text)).encode()).hexdigest()[:16]
    library = _HERE / "__pycache__" / f"kernels-{digest}.so"
    if not library.exists():
        library.parent.mkdir(exist_ok=True)
        draft = library.with_suffix(f".{os.getpid()}")
        built = subprocess.run([*command, "-o", draft], input=text, text=True, capture_output=True)
        if built.returncode:
            raise RuntimeError(f"g++ cannot build the kernels:\n{built.stderr}")
        draft.replace(library)
    # PyDLL keeps the GIL, so two Python threads never share the shim's fibers.
    return ctypes.PyDLL(str(library))


class RawModule:
    # The order in which blocks and threads run. A result that depends on it comes from a race.
    backwards = False

    def __init__(self, *, code, options=()):
        if type(options) is not tuple:
            raise TypeError("options must be a tuple")
        self._code, self._options = code, options

    def get_function(self, name):
        macros = dict(option[2:].split("=") for option in self._options if option[:2] == "-D")
        bound = {kernel: bound for bound, kernel in _KERNEL.findall(self._code)}[name]
        max_threads = int(macros.get(bound, bound) or _MAX_THREADS)
        library = _build(self._code, self._options)
        return RawKernel(library, name, max_threads, flush=macros.get("VALUE") != "double")


class RawKernel:
    def __init__(self, library, name, max_threads, flush):
        self._name, self._max_threads, self._flush = name, max_threads, flush
        self._launch = library[f"launch_{name}"]
        signature = library[f"signature_of_{name}"]
        signature.restype = ctypes.c_char_p
        words = (word.split(":") for word in signature().decode().split())
        self._parameters = [(role, np.dtype(code)) for role, code in words]

    def __call__(self, grid, block, args):
        self._check(grid, block, args)
        copies, values = {}, []
        for (role, _), argument in zip(self._parameters, args, strict=True):
            if role == "value":
                values.append(ctypes.create_string_buffer(argument.tobytes()))
                continue
            if id(argument) not in copies:
                copies[id(argument)] = _Copy(argument.host)
            copies[id(argument)].is_output |= role == "output"
            values.append(copies[id(argument)].pointer)
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        diverged = self._launch(*grid, *block, pointers, RawModule.backwards, self._flush)
        if diverged >= 0:
            raise LaunchError(f"{self._name}: threads of block {diverged} diverged at a barrier")
        for copy in copies.values():
            if not copy.has_clean_margins():
                raise LaunchError(f"{self._name}: wrote outside an array")
            copy.write_back()

    def _check(self, grid, block, args):
        if type(grid) is not tuple or type(block) is not tuple:
            raise TypeError("grid and block must be tuples")
        (blocks,), (threads,) = grid, block
        if not (1 <= blocks <= _MAX_BLOCKS and 1 <= threads <= self._max_threads):
            raise LaunchError(f"{self._name}: cannot launch {blocks} blocks of {threads} threads")
        if len(args) != len(self._parameters):
            raise LaunchError(f"{self._name}: takes {len(self._parameters)} arguments")
        for position, (role, dtype) in enumerate(self._parameters):
            fits = _fits_value if role == "value" else _fits_pointer
            if not fits(args[position], dtype):
                raise LaunchError(f"{self._name}: argument {position} is no {role} of {dtype}")


def _fits_value(argument, dtype):
    if dtype.kind != "V":
        return isinstance(argument, np.generic) and argument.dtype == dtype
    is_struct = isinstance(argument, np.ndarray) and argument.size == 1 and argument.dtype.names
    return is_struct and argument.itemsize == dtype.itemsize


def _fits_pointer(argument, dtype):
    if not isinstance(argument, ndarray) or not argument.flags.c_contiguous:
        return False
    if dtype.kind == "V":  # An array of structs has one in each row.
        return argument.shape[-1] * argument.dtype.itemsize == dtype.itemsize
    return argument.dtype == dtype


class _Copy:
    """An array's bytes between two margins."""

    def __init__(self, array):
        self._array, self.is_output = array, False
        self._bytes = bytearray().join((_MARGIN, array.tobytes(), _MARGIN))
        start = ctypes.c_char.from_buffer(self._bytes, len(_MARGIN))
        self.pointer = ctypes.c_void_p(ctypes.addressof(start))

    def has_clean_margins(self):
        return self._bytes.startswith(_MARGIN) and self._bytes.endswith(_MARGIN)

    def write_back(self):
        if self.is_output:
            array = self._array
            array[...] = np.ndarray(array.shape, array.dtype, self._bytes, len(_MARGIN))
