"""Compiling a CUDA module's text with g++, and running its kernels in runtime.cpp."""

import ctypes
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

FOLDER = Path(__file__).parent
BUILD = FOLDER.parent.parent / "build" / "cuda_emulator"
FLAGS = ["-std=c++17", "-fPIC", "-g1", "-ffp-contract=off", "-fno-strict-aliasing", "-fcf-protection=none"]
WATCH = [
    "-fsanitize=thread,signed-integer-overflow,shift-exponent,integer-divide-by-zero,float-cast-overflow",
    "--param=tsan-instrument-func-entry-exit=0",
    "-Werror=narrowing",
]


class KernelFault(RuntimeError):
    pass


def _build(text, flags, libraries=()):
    """A shared library, kept under the hash of all that goes into it."""
    own = [(FOLDER / name).read_text() for name in ("cuda.h", "runtime.h")]
    path = BUILD / f"{hashlib.sha256(repr((text, flags, libraries, own)).encode()).hexdigest()[:20]}.so"
    if not path.exists():
        BUILD.mkdir(parents=True, exist_ok=True)
        objects, partial = (path.with_suffix(f".{os.getpid()}.{end}") for end in ("o", "part"))
        # In two steps, so that the sanitizers' own libraries are not linked.
        subprocess.run(
            ["g++", *FLAGS, *flags, "-I", FOLDER, "-c", "-xc++", "-", "-o", objects], input=text, text=True, check=True
        )
        subprocess.run(["g++", "-shared", "-Wl,-z,defs,-z,now", objects, *libraries, "-ldl", "-o", partial], check=True)
        objects.unlink()
        partial.replace(path)
    return str(path)


@functools.cache
def runtime():
    library = ctypes.PyDLL(_build((FOLDER / "runtime.cpp").read_text(), ["-O2"]))  # keeps the GIL: it has one state
    library.launch.restype = ctypes.c_char_p
    library.add_region.argtypes = library.drop_region.argtypes = [ctypes.c_void_p, ctypes.c_size_t]
    library.count_array.argtypes = [ctypes.c_void_p, ctypes.c_void_p]
    library.count_banks.argtypes = [ctypes.c_int, ctypes.c_void_p]
    return library


@functools.cache
def compile_module(code):
    kernels = re.findall(r"__global__ void(?: __launch_bounds__\(.*?\))?\s+(\w+)", code)
    text = '#include "cuda.h"\n' + code + "".join(f"\nEXPORT({kernel})" for kernel in kernels)
    return ctypes.PyDLL(_build(text, ["-O1", *WATCH], [runtime()._name]))


def run(library, kernel, blocks, threads, arguments, shared_bytes, most_shared, seed):
    """`arguments` are host arrays of one element, as CuPy passes by value."""
    if not (0 < blocks < 2**31 and 0 < threads <= 1024 and threads % 32 == 0 and shared_bytes <= most_shared):
        raise KernelFault(f"{kernel}: cannot launch {blocks} blocks of {threads} with {shared_bytes} shared bytes")
    sizes = (ctypes.c_long * 64)()
    if sizes[: library[f"measure_{kernel}"](sizes)] != [argument.nbytes for argument in arguments]:
        raise KernelFault(f"{kernel}: its parameters and the arguments differ in size")
    addresses = (ctypes.c_void_p * len(arguments))(*(argument.ctypes.data for argument in arguments))
    offset, wide = ctypes.c_size_t(), ctypes.c_uint64
    entry = library[f"call_{kernel}"]
    problem = runtime().launch(entry, addresses, blocks, threads, wide(shared_bytes), wide(seed), ctypes.byref(offset))
    if problem:
        lines = subprocess.run(["addr2line", "-sie", library._name, hex(offset.value)], capture_output=True, text=True)
        raise KernelFault(" ".join([f"{kernel}: {problem.decode()}", *re.findall(r"\S+\.cuh?:\d+", lines.stdout)]))
