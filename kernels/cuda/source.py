"""The text of a CUDA module, and its kernels' parameters as that text declares them. Needs no CuPy."""

import functools
import re
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import NamedTuple

import numpy as np

from .. import arithmetic, contract, plan

FOLDER = Path(__file__).parent
OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would round once where the CPU rounds twice
WARP = 32
BLOCK_THREADS = 256
MOST_THREADS = 1_024  # of a block, on every card
EVALUATE_THREADS = 192  # two blocks of 256 would leave a thread 128 registers, with which evaluate_splits spills
REDUCE_WORDS = MOST_THREADS // WARP
USUAL_SHARED_BYTES = 48 << 10  # every card gives a block this much without an opt-in

_NUMBERS = {f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}
_NUMBERS["f64"] = np.dtype(np.float64)
_KERNEL = re.compile(r'extern "C" __global__ void(?: __launch_bounds__\(.*?\))?\s+(\w+)\((.*?)\)', re.DOTALL)
_STRUCT = re.compile(r"^struct (?:alignas\(\d+\) )?(\w+) \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)


class Variant(NamedTuple):
    """The types and rules that a module is compiled for, as named in records.cuh."""

    bin: str = "u8"
    target: str = "i32"
    weight: str = "u32"
    boosted: bool = False
    rule: str = "impurity"
    monotone: bool = False
    objective: str = "squared_error"


class Parameter(NamedTuple):
    name: str
    type: str
    pointer: bool


def type_name(dtype: np.dtype) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


def _constants(module: ModuleType) -> dict[str, float]:
    """The numbers that a module names in capitals. The CUDA code has the same ones, as macros."""
    named = vars(module).items()
    return {
        name: value for name, value in named if re.fullmatch("[A-Z][A-Z0-9_]+", name) and type(value) in (int, float)
    }


def _with_includes(name: str, variant: Variant, constants: dict[str, float]) -> str:
    """NVRTC is given no files, and CuPy's cache sees only the text, so includes are pasted in.

    The `constants` gain those of the Python twin of each rule and objective that is included.
    """
    if twin := re.fullmatch(r"\.\./(\w+)/(\w+)\.cuh", name):
        constants |= _constants(import_module(f"..{twin[1]}.{twin[2]}", __package__))
    text = f'#line 1 "{name}"\n' + (FOLDER / name).read_text(encoding="utf-8")

    def paste(match: re.Match[str]) -> str:
        included = match[1].replace("OBJECTIVE", variant.objective).replace("RULE", variant.rule)
        line = text.count("\n", 0, match.end()) + 1
        return f'{_with_includes(included, variant, constants)}#line {line} "{name}"'

    return re.sub(r'#include "(.*?)"', paste, text)


def _declarations(text: str, separator: str) -> list[Parameter]:
    words = [(re.findall(r"\w+", part), "*" in part) for part in text.split(separator) if part.strip()]
    return [Parameter(names[-1], names[-2], pointer) for names, pointer in words]


class CudaSource:
    def __init__(self, name: str, variant: Variant) -> None:
        constants = _constants(contract) | _constants(plan) | _constants(arithmetic)
        constants |= {
            "EVALUATE_THREADS": EVALUATE_THREADS,
            "MOST_THREADS": MOST_THREADS,
            "REDUCE_WORDS": REDUCE_WORDS,
            "CLASSES": int(variant.target == "i32"),
            "REAL_WEIGHTS": int(variant.weight == "f64" and not variant.boosted),
            "BOOSTED": int(variant.boosted),
            "MONOTONE": int(variant.monotone),
            "PLAIN_CART": int(variant.rule == "impurity" and not variant.monotone),
        }
        body = _with_includes(f"{name}.cu", variant, constants)
        wanted = set(re.findall(r"\w+", body)) - set(re.findall(r"constexpr \w+ (\w+) =", body))
        types = {"bin": variant.bin, "target": variant.target, "weight": variant.weight}
        macros = {f"{field.upper()}_TYPE": kind for field, kind in (types | {"rule": variant.rule.title()}).items()}
        macros |= {constant: f"({value!r})" for constant, value in constants.items() if constant in wanted}
        self.text = "".join(f"#define {macro} {value}\n" for macro, value in macros.items()) + body
        code = re.sub(r"//.*", "", self.text)
        self.kernels = {kernel: _declarations(found, ",") for kernel, found in _KERNEL.findall(code)}
        self.structs = {struct: _declarations(found, ";") for struct, found in _STRUCT.findall(code)}
        self.structs["Rule"] = self.structs.get(variant.rule.title(), [])
        self.numbers = _NUMBERS | {field.title(): _NUMBERS[kind] for field, kind in types.items()}

    @functools.cache  # noqa: B019 (a Source lives as long as the process)
    def dtype(self, kind: str, pointer: bool = False) -> np.dtype:
        """The layout of a number, an address or a struct."""
        if pointer:
            return np.dtype(np.uint64)
        if kind in self.numbers:
            return self.numbers[kind]
        return np.dtype(
            [(field.name, self.dtype(field.type, field.pointer)) for field in self.structs[kind]], align=True
        )


source_of = functools.cache(CudaSource)
