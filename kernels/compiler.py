"""numba's compiler, less the work that our kernels do not need. All use of numba's private API is in this file.

numba optimises every function that a kernel calls, makes machine code of it, and does both again in each caller. Here
such a function stays LLVM IR, and only the whole kernel is optimised. `tests/kernels/test_compiler.py` fails if
a release of numba passes over any of this.
"""

import functools
import hashlib
import operator
import pickle
from collections.abc import Callable
from typing import Any, ClassVar

from llvmlite.binding import parse_assembly
from numba import types
from numba.core import cgutils, compiler, compiler_machinery, config, ir, lowering, serialize, typed_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr, infer_global, signature
from numba.extending import intrinsic, lower_builtin, models, register_model

COMPILER_LOCK = global_compiler_lock
# They serve comprehensions, array expressions and the like, which only an allocating kernel has.
UNUSED_PASSES = {
    "with_lifting",
    "inline_closure_likes",
    "make_function_op_code_to_jit_function",
    "inline_inlinables",
    "find_literally",
    "literal_unroll",
    "LiteralPropagation",
    "inline_overloads",
    "nopython_rewrites",
    "annotate_types",
}
OPT_LEVEL = "2"  # 3 takes a third longer, and our kernels run no faster


def host_processor() -> tuple[str, str]:
    """What numba compiles for: LLVM's name for the processor, and its features, as in "+avx2,-avx512f"."""
    return cpu_target.target_context.codegen().magic_tuple()[1:]


def dump_kernel(compiled: Any) -> bytes:
    """numba would keep the IR too, for callers to link. Only Python calls a kernel, and needs only its symbols."""
    assert not compiled.library.has_dynamic_globals, "it holds an address in this process, as of a large global array"
    (name, kind, (code, _)), *rest = compiled._reduce()
    symbols = "".join(f'define void @"{symbol}"() {{ ret void }}\n' for symbol in compiled.library.entry_points)
    return serialize.dumps(((name, kind, (code, parse_assembly(symbols).as_bitcode())), *rest))


def load_kernel(content: bytes) -> Any:
    rtsys.initialize(cpu_target.target_context)
    return compiler.CompileResult._rebuild(cpu_target.target_context, *pickle.loads(content))


class _CalleeLibrary(JITCodeLibrary):
    """One function's IR, not linked to what it calls. numba has simplified it, without which kernels run 5% slower."""

    def finalize(self) -> None:
        self._finalized = True


class _KernelLibrary(_CalleeLibrary):
    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if function.name.startswith("_ZN7cpython"):  # it only unpacks Python's arguments
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)

    def finalize(self) -> None:
        self.entry_points = {function.name for function in self.get_defined_functions()}
        linked = self._linking_libraries
        for library in linked:
            linked += dict.fromkeys(library._linking_libraries) if isinstance(library, _CalleeLibrary) else ()
        # A function is linked only if it is called by then, so each library goes after the last of its callers.
        linked[:] = reversed(dict.fromkeys(reversed(linked)))
        JITCodeLibrary.finalize(self)

    def _optimize_final_module(self) -> None:
        for function in self.get_defined_functions():
            if function.name not in self.entry_points and not function.name.startswith("NRT_"):
                function.linkage = "internal"  # nor can it meet a namesake that another process compiled
        chosen = config.OPT
        config.OPT = min(chosen, type(chosen)(OPT_LEVEL))
        try:
            super()._optimize_final_module()
        finally:
            config.OPT = chosen


class _Whole(types.Type):
    """An argument that is passed as one value. numba would take a record apart, field by field, at every call."""

    def __init__(self, inner: Any) -> None:
        self.inner = inner
        super().__init__(f"whole {inner}")

    @property
    def key(self) -> Any:
        return self.inner


@register_model(_Whole)
class _WholeModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Whole) -> None:
        super().__init__(manager, kind, manager.lookup(kind.inner).get_value_type())


class _Lower(lowering.Lower):
    def init(self) -> None:
        super().init()
        if not isinstance(self.library, _KernelLibrary):
            self.fndesc.argtypes = tuple(map(_Whole, self.fndesc.argtypes))

    def lower_inst(self, statement: Any) -> None:
        if self.context.enable_nrt or not isinstance(statement, ir.Del):  # with no reference counts, it frees nothing
            super().lower_inst(statement)

    def alloca_lltype(self, name: str, kind: Any, datamodel: Any = None) -> Any:
        """numba would ask LLVM for each variable's size, to tell a debugger."""
        return cgutils.alloca_once(self.builder, kind, name=name)


@compiler_machinery.register_pass(mutates_CFG=False, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "arraytree_lowering"
    lowering_class = _Lower


def _chooser(comparison: Callable[[Any, Any], bool]) -> Any:
    """`min` or `max` of two numbers, for which numba would compile a function."""

    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        compare = context.get_function(comparison, types.boolean(*call.args))
        return builder.select(compare(builder, (args[1], args[0])), args[1], args[0])

    def choose(typing: Any, first: Any, second: Any) -> Any:
        kind = typing.unify_types(first, second)
        return kind(kind, kind), emit

    return intrinsic(choose)


_BUILTINS = {id(min): _chooser(operator.lt), id(max): _chooser(operator.gt)}


class _Typing:
    """numba's typing context, which would try every overload of `+` anew for each `+` of a kernel."""

    calls: ClassVar[dict[Any, Any]] = {}  # of one kernel, since other code, with other flags, is compiled between them

    def __init__(self, context: Any) -> None:
        self._context = context

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)

    def resolve_value_type(self, value: Any) -> Any:
        return self._context.resolve_value_type(_BUILTINS.get(id(value), value))

    def resolve_function_type(self, function: Any, arguments: Any, keywords: Any) -> Any:
        if (call := (function, *arguments, *keywords.items())) not in self.calls:
            self.calls[call] = self._context.resolve_function_type(function, arguments, keywords)
        return self.calls[call]


class KernelCompiler(compiler.CompilerBase):
    def define_pipelines(self) -> list[Any]:
        state = self.state
        state.typingctx = _Typing(state.typingctx)
        if state.library is None:
            _Typing.calls.clear()
            # numba tells a function's symbols apart by numbers, which another process may have used otherwise.
            identity = str((state.args, host_processor()))
            state.func_id.func_qualname += "_" + hashlib.sha256(identity.encode()).hexdigest()[:16]
            state.library = _KernelLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            state.library.enable_object_caching()
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(state)
        pipeline.passes = [
            (_Lowering if step is typed_passes.NativeLowering else step, text)
            for step, text in pipeline.passes
            if step.name() not in UNUSED_PASSES or state.flags.nrt
        ]
        pipeline.finalize()
        return [pipeline]


@functools.cache
def _compile_callee(function: Callable[..., Any], forceinline: bool, arguments: tuple[Any, ...]) -> Any:
    flags, context = compiler.Flags(), cpu_target.target_context
    options = {"nopython": True, "forceinline": forceinline, "error_model": "numpy", "_nrt": False}
    cpu_target.options.parse_as_flags(flags, options)
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    library = _CalleeLibrary(context.codegen(), function.__qualname__)
    return compiler.compile_extra(
        context.typing_context, context, function, arguments, None, flags, {}, library, KernelCompiler
    )


@functools.cache
def _template(function: Callable[..., Any], forceinline: bool) -> type:
    """How numba types a call of the function or method, and emits it."""

    class Call(AbstractTemplate):
        key, this = function, None

        def generic(self, arguments: Any, _keywords: Any) -> Any:
            compiled = _compile_callee(function, forceinline, (*[self.this] * (self.this is not None), *arguments))
            return signature(compiled.signature.return_type, *arguments, recvr=self.this)

    @lower_builtin(function, types.VarArg(types.Any))
    def emit(context: Any, builder: Any, call: Any, args: Any) -> Any:
        compiled = _compile_callee(function, forceinline, call.args)
        context.add_linking_libs([compiled.library])
        whole = signature(call.return_type, *compiled.fndesc.argtypes)
        result = context.call_internal(builder, compiled.fndesc, whole, args)
        if context.enable_nrt:
            context.nrt.incref(builder, call.return_type, result)
        return result

    return Call


def register_function(function: Callable[..., Any], forceinline: bool) -> None:
    """Let kernels call the function, with arguments by position."""
    infer_global(function, types.Function(_template(function, forceinline)))


def register_methods(base: type) -> None:
    """Let kernels call the methods of a record of any subclass."""

    @infer_getattr
    class Methods(AttributeTemplate):
        key = types.BaseNamedTuple

        def generic_resolve(self, record: Any, name: str) -> Any:
            if issubclass(record.instance_class, base) and callable(getattr(base, name, None)):
                return types.BoundFunction(_template(getattr(record.instance_class, name), True), record)
            return None
