"""The text of a CUDA module, and its kernels' parameters as that text declares them. Needs no CuPy."""

import functools
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from .. import arithmetic, boosting, contract, layouts, plan

FOLDER = Path(__file__).parent
OPTIONS = ("--std=c++17", "--fmad=false")  # a fused multiply-add would round once where the CPU rounds twice
WARP = 32
BLOCK_THREADS = 256
EXPAND_THREADS = 192  # two blocks of 256 would leave a thread 128 registers, with which expand_nodes spills
REDUCE_WORDS = BLOCK_THREADS // WARP

_CONSTANTS = {
    contract: "MISSING_BIN MAX_BINS LEAF SUBSET_ROWS MOST_SUBSET_ROWS "
    "TOLERANCE LEAST_GAP AVERAGE_SLACK MOST_LEAST_SIDE "
    "PRIOR_ROWS RARE_ROWS LEAST_PENALTY LEAST_GAIN ROUNDING_GAIN",
    layouts: "IS_LEAF MISSING_RIGHT CATEGORY_BITS CATEGORY_LIST INFO_SHIFT BITSET_WORDS NO_BRANCH",
    boosting: "LEAST_HESSIAN EVERY_ROW BY_FLAGS",
    plan: "TOTAL_WORDS LEAF_WORDS",
    arithmetic: "EXACT_LOGS PRECISION LEAST_SPAN WEIGHT_SLACK GRADIENT_BITS MOST_GRADIENT LOG_2 "
    "ROOT_PATH BLOCK_SHARES FIRST_BLOCK COLUMN_DRAWS RANDOM_CUTS",
}
_NUMBERS = {f"{kind}{8 * size}": np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)}
_NUMBERS["f64"] = np.dtype(np.float64)
_KERNEL = re.compile(r'extern "C" __global__ void(?: __launch_bounds__\(.*?\))?\s+(\w+)\((.*?)\)', re.DOTALL)
_STRUCT = re.compile(r"^struct (?:alignas\(\d+\) )?(\w+) \{\n(.*?)^\};", re.DOTALL | re.MULTILINE)


class Variant(NamedTuple):
    """The types and rules that a module is compiled for, as named in records.cuh."""

    bin: str = "u8"
    target: str = "i32"
    weight: str = "u32"
    textbook: bool = False
    quinlan: bool = False
    boosted: bool = False
    monotone: bool = False
    objective: str = "squared_error"


class Parameter(NamedTuple):
    name: str
    type: str
    pointer: bool


def type_name(dtype: np.dtype) -> str:
    return f"{dtype.kind}{8 * dtype.itemsize}"


def _with_includes(name: str, objective: str = "") -> str:
    """NVRTC is given no files, and CuPy's cache sees only the text, so includes are pasted in."""
    text = f'#line 1 "{name}"\n' + (FOLDER / name).read_text(encoding="utf-8")
    text = text.replace('#include "OBJECTIVE"', f'#include "../objectives/{objective}.cuh"')

    def paste(match: re.Match[str]) -> str:
        return f'{_with_includes(match[1])}#line {text.count(chr(10), 0, match.end()) + 1} "{name}"'

    return re.sub(r'#include "(.*?)"', paste, text)


def _declarations(text: str, separator: str) -> list[Parameter]:
    words = [(re.findall(r"\w+", part), "*" in part) for part in text.split(separator) if part.strip()]
    return [Parameter(names[-1], names[-2], pointer) for names, pointer in words]


class CudaSource:
    def __init__(self, name: str, variant: Variant) -> None:
        constants = {name: getattr(module, name) for module, names in _CONSTANTS.items() for name in names.split()}
        constants |= {
            "EXPAND_THREADS": EXPAND_THREADS,
            "REDUCE_WORDS": REDUCE_WORDS,
            "CLASSES": int(variant.target == "i32"),
            "REAL_WEIGHTS": int(variant.weight == "f64" and not variant.boosted),
            "TEXTBOOK": int(variant.textbook),
            "QUINLAN": int(variant.quinlan),
            "BOOSTED": int(variant.boosted),
            "MONOTONE": int(variant.monotone),
        }
        types = {"bin": variant.bin, "target": variant.target, "weight": variant.weight}
        self.text = "".join(
            [f"#define {field.upper()}_TYPE {kind}\n" for field, kind in types.items()]
            + [f"#define {constant} ({value!r})\n" for constant, value in constants.items()]
            + [_with_includes(f"{name}.cu", variant.objective)]
        )
        code = re.sub(r"//.*", "", self.text)
        self.kernels = {kernel: _declarations(found, ",") for kernel, found in _KERNEL.findall(code)}
        self.structs = {struct: _declarations(found, ";") for struct, found in _STRUCT.findall(code)}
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
