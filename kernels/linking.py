"""Stages: functions that are compiled once, and that any kernel calls by their address.

numba pastes an ordinary function into each of its callers, and optimises it again there. So a kernel that drives the
stages would be compiled anew, with all of them, for every type of bins, targets and weights. A stage is instead bound
to a record of what it works on. That becomes an array of words, which has the same type in every fit.
"""

import functools
import inspect
import struct
from collections.abc import Callable, Hashable, Iterator
from typing import Annotated, Any, TypeAlias, get_origin

import numpy as np
from numba import config, from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

from . import jit
from .contract import Array
from .intrinsics import data_pointer
from .jit import Function, kernel

# The address of a stage's code, and then the fields of its record. The record's arrays must outlive it.
Bound: TypeAlias = Array
UNBOUND = np.empty(0, np.int64)  # in the place of a stage that is never called

_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, None: types.none}
_COMPILERS: dict[Callable[..., Any], Callable[[Hashable, bool], int]] = {}


@functools.cache
def _array_of_records(dtype: np.dtype) -> Hashable:
    """numba cannot index a bare pointer to records."""
    return from_dtype(dtype)[::1]


def _flatten(value: Any, words: list[int]) -> Hashable:
    """Append the value's words. Returns its form: a dtype, a scalar type, or a record's class and its fields' forms."""
    if value is None:
        return None
    if isinstance(value, np.ndarray):
        assert value.flags.c_contiguous
        words += value.ctypes.data, value.size
        return _array_of_records(value.dtype) if value.dtype.names else value.dtype
    if hasattr(value, "_fields"):
        return type(value), *[_flatten(getattr(value, name), words) for name in value._fields]
    if isinstance(value, float):
        words += struct.unpack("q", struct.pack("d", value))
        return float
    words.append(int(value))
    return bool if isinstance(value, bool | np.bool_) else int


def _declared_form(annotation: Any) -> Hashable:
    """An array, or an element of a structured one, is annotated with its dtype."""
    if get_origin(annotation) is Annotated:
        return np.dtype(annotation.__metadata__[0])
    if hasattr(annotation, "_fields"):
        return annotation, *map(_declared_form, annotation.__annotations__.values())
    return annotation


def _numba_type(form: Any) -> Any:
    """Arrays are as `pointers` makes them."""
    if isinstance(form, np.dtype):
        element = from_dtype(form)
        return element if form.names else element[::1] if config.BOUNDSCHECK else types.CPointer(element)
    if isinstance(form, tuple):
        record, fields = form[0], [_numba_type(field) for field in form[1:]]
        return (types.BaseTuple.from_types if issubclass(record, tuple) else types.NamedTuple)(fields, record)
    return _SCALARS.get(form, form)


def _load(context: Any, builder: Any, kind: Any, words: Iterator[Any]) -> Any:
    """Emit the code that undoes `_flatten`."""
    if isinstance(kind, types.BaseTuple):
        return context.make_tuple(builder, kind, [_load(context, builder, field, words) for field in kind])
    if kind == types.none:
        return context.get_dummy_value()
    word = next(words)
    if kind == types.boolean:
        return builder.trunc(word, context.get_value_type(kind))
    if kind in (types.int64, types.float64):
        return builder.bitcast(word, context.get_value_type(kind))
    element, size = context.get_data_type(kind.dtype), next(words)
    data = builder.inttoptr(word, element.as_pointer())
    if isinstance(kind, types.CPointer):
        return data
    array, step = context.make_array(kind)(context, builder), cgutils.intp_t(context.get_abi_sizeof(element))
    context.populate_array(array, data=data, shape=[size], strides=[step], itemsize=step, meminfo=None)
    return array._getvalue()


@intrinsic
def record_of(_typing: Any, bound: Any) -> Any:
    """Within a stage, the record that it was bound to."""

    def emit(context: Any, builder: Any, _signature: Any, args: Any) -> Any:
        def words() -> Iterator[Any]:
            address = builder.bitcast(args[0], cgutils.intp_t.as_pointer())
            while True:
                address = builder.gep(address, [cgutils.intp_t(1)])
                word = builder.load(address)
                word.set_metadata("invariant.load", builder.module.add_metadata([]))  # so it is read only when needed
                yield word

        return _load(context, builder, bound.dtype, words())

    return bound.dtype(bound), emit


def stage(function: Function) -> Function:
    """For a function whose first parameter is a Bound. The annotations of the others, and of its result, fix types."""
    signature = inspect.signature(function)
    _, *parameters = (_declared_form(parameter.annotation) for parameter in signature.parameters.values())
    declared, result = tuple(map(_numba_type, parameters)), _numba_type(signature.return_annotation)
    dispatcher: Any = kernel(function, no_cpython_wrapper=True)

    @functools.cache
    def address_for(form: Hashable, _native: bool) -> int:
        arguments = types.CPointer(_numba_type(form)), *declared
        while not (compiled := dispatcher.overloads.get(arguments)):  # `use_native_stages` may remove it meanwhile
            dispatcher.compile(result(*arguments))
        return compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        words, convention = data_pointer(context, builder, call.args[0], args[0]), context.call_conv
        if isinstance(call.args[0], types.Integer):  # the address of a Bound
            words = builder.inttoptr(words, cgutils.intp_t.as_pointer())
        kinds, values = (types.CPointer(types.int64), *declared), [words, *cgutils.unpack_tuple(builder, args[1])]
        code = builder.inttoptr(builder.load(words), convention.get_function_type(result, kinds).as_pointer())
        status, returned = convention.call_function(builder, code, result, kinds, values)
        with cgutils.if_unlikely(builder, status.is_error):
            convention.return_status_propagate(builder, status)
        return returned

    def call_stage(_typing: Any, bound: Any, *_arguments: Any) -> Any:
        return result(bound, types.StarArgTuple.from_types(declared)), emit

    caller = intrinsic(call_stage)
    _COMPILERS[caller] = address_for
    return caller


def bind(function: Callable[..., Any], record: tuple[Any, ...]) -> Bound:
    """The first argument of a stage. It is compiled for the types in this record, unless it has been."""
    words = [0]
    words[0] = _COMPILERS[function](_flatten(record, words), jit.native_stages)
    return np.array(words, np.int64)
