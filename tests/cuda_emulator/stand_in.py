"""The part of CuPy that arraytree uses. Its arrays are no numpy arrays, so a forgotten transfer fails."""

import threading
from types import SimpleNamespace

import numpy as _np

from . import card as _card
from . import compiler as _compiler

__version__ = "emulated"
_thread = threading.local()


def _current_device():
    return getattr(_thread, "devices", [0])[-1]


class Device:
    def __init__(self, device=None):
        self.id = _current_device() if device is None else device

    def __enter__(self):
        _thread.devices = [*getattr(_thread, "devices", [0]), self.id]

    def __exit__(self, *_):
        _thread.devices.pop()


def _copied(values):
    """Host values in new device memory. Like CuPy, it keeps Fortran order."""
    values = _np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Unsupported dtype {values.dtype}")
    fortran = values.flags.f_contiguous and not values.flags.c_contiguous
    copy = _card.current.allocate(values.nbytes).view(values.dtype).reshape(values.shape, order="CF"[fortran])
    copy[...] = values
    return ndarray(copy, _current_device())


def _computed(name, values, *operands):
    """The result of one of CuPy's own kernels, which run on the current device."""
    for operand in operands:
        if isinstance(operand, ndarray) and operand.device.id != _current_device():
            raise ValueError(f"The device where the array resides ({operand.device.id}) is not the current device")
    _card.current.events.append(("operation", name))
    return _copied(values)


def _unwrapped(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrapped(item, host_allowed) for item in value)
    if isinstance(value, _np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._values if isinstance(value, ndarray) else value


def _method(name):
    def method(self, *args, **kwargs):
        return self._result(getattr(self._values, name)(*args, **kwargs), name)

    return method


def _scalar(kind):
    return lambda self: kind(self.get())


class ndarray(_np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values, device):
        self._values, self.device, self.data = values, Device(device), SimpleNamespace(ptr=values.ctypes.data)
        for name in ("shape", "strides", "dtype", "size", "ndim", "flags"):
            setattr(self, name, getattr(values, name))

    def _result(self, values, name="copy"):
        if isinstance(values, _np.ndarray) and values.base is self._values.base:
            return ndarray(values, self.device.id)
        return _computed(name, values, self)

    all, any, argmax, astype, copy, cumsum = map(_method, ("all", "any", "argmax", "astype", "copy", "cumsum"))
    argmin, max, min, reshape, sum, view = map(_method, ("argmin", "max", "min", "reshape", "sum", "view"))
    __bool__, __int__, __float__ = map(_scalar, (bool, int, float))

    def get(self):
        _card.current.events.append(("wait", self._values.nbytes))
        return self._values.copy()

    def set(self, arr, stream=None):
        if (arr.dtype, arr.shape) != (self.dtype, self.shape):
            raise ValueError("Shape mismatch")
        _card.current.events.append(("upload", arr.nbytes))
        source = arr if _is_pinned(arr) else arr.copy()  # only pinned memory is read after the call
        (stream or get_current_stream())._queue(lambda: _np.copyto(self._values, source))

    def fill(self, value):
        _card.current.events.append(("memset", self._values.nbytes))
        self._values.fill(value)

    @property
    def T(self):
        return self._result(self._values.T)

    def __len__(self):
        return len(self._values)

    def __getitem__(self, index):
        return self._result(self._values[_unwrapped(index, host_allowed=True)])

    def __setitem__(self, index, value):
        self._values[_unwrapped(index, host_allowed=True)] = _unwrapped(value)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed. Please use `.get()`.")

    def __array_function__(self, function, _types, args, kwargs):
        _card.functions_used.add(function.__name__)
        return _computed(function.__name__, function(*_unwrapped(args), **kwargs), self, *args)

    def __array_ufunc__(self, function, method, *args, out=None):
        _card.functions_used.add(function.__name__)
        result = getattr(function, method)(*_unwrapped(args), out=_unwrapped(out))
        computed = _computed(function.__name__, () if out else result, *args)
        return out[0] if out else computed

    @property
    def __cuda_array_interface__(self):
        return {"emulated": self}

    def __dlpack__(self):
        return self

    def __dlpack_device__(self):
        return 2, self.device.id


def empty(shape, dtype=float):
    size = int(_np.prod(shape)) * _np.dtype(dtype).itemsize
    return ndarray(_card.current.allocate(size).view(dtype).reshape(shape), _current_device())


def zeros(shape, dtype=float):
    array = empty(shape, dtype)
    array.fill(0)
    return array


def asarray(a):
    if hasattr(a, "__cuda_array_interface__"):
        array = a.__cuda_array_interface__["emulated"]
        return array if array.device.id == _current_device() else _copied(array._values)
    _card.current.events.append(("upload", _np.asarray(a).nbytes))
    return _copied(a)


def ascontiguousarray(a, dtype=None):
    return a._result(_np.ascontiguousarray(a._values, dtype)[...])


def from_dlpack(array):
    return array.__dlpack__()


class RawModule:
    def __init__(self, *, code=None, options=()):
        if "--fmad=false" not in options:
            raise ValueError("fused multiply-adds are not emulated")
        self._code = code

    def get_function(self, name):
        return _Kernel(_compiler.compile_module(self._code), name)


class _Kernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, library, name):
        self._library, self._name = library, name

    def __call__(self, grid, block, args, *, shared_mem=0):
        card = _card.current
        card.events.append(("launch", self._name))
        shared = shared_mem, min(self.max_dynamic_shared_size_bytes, card.shared_bytes)
        seed = (card.seed << 32) + len(card.events)
        get_current_stream()._queue(
            lambda: _compiler.run(self._library, self._name, *grid, *block, args, *shared, seed)
        )


class MemoryPool:
    def free_bytes(self):
        return _card.current.reserved - _card.current.used

    def used_bytes(self):
        return _card.current.used

    def get_limit(self):
        return 0

    def free_all_blocks(self):
        _card.current.reserved = _card.current.used


def get_default_memory_pool():
    return MemoryPool()


def get_default_pinned_memory_pool():
    return SimpleNamespace(free_all_blocks=lambda: None)  # host memory is not emulated


class CUDARuntimeError(RuntimeError):
    pass


class CUDADriverError(RuntimeError):
    pass


class NVRTCError(RuntimeError):
    pass


class CompileException(Exception):
    pass


def _properties(device):
    card = _card.current
    return {
        "name": b"emulated card",
        "uuid": bytes([device] * 16),
        "totalGlobalMem": card.memory,
        "multiProcessorCount": card.multiprocessors,
        "sharedMemPerBlockOptin": card.shared_bytes,
    }


def _device_count():
    if not _card.current.driver:
        raise CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")
    if not _card.current.count:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return _card.current.count


class Stream:
    """Its work is put off until it is synchronised, as a card might. The default stream's is done at once."""

    def __init__(self, null=False, non_blocking=False):
        self._null, self._waiting = null, []

    def __enter__(self):
        _thread.streams = [*getattr(_thread, "streams", [_NULL_STREAM]), self]

    def __exit__(self, *_):
        _thread.streams.pop()

    def _queue(self, work):
        work() if self._null else self._waiting.append(work)

    def synchronize(self):
        _card.current.events.append(("wait", 0))
        while self._waiting:
            self._waiting.pop(0)()


_NULL_STREAM = Stream(null=True)


def get_current_stream():
    return getattr(_thread, "streams", [_NULL_STREAM])[-1]


class _Pinned(bytearray):
    pass


def _is_pinned(array):
    while isinstance(array, _np.ndarray):
        array = array.base
    return isinstance(getattr(array, "obj", array), _Pinned)


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    alloc_pinned_memory=lambda size: _Pinned(size),
    get_current_stream=get_current_stream,
    compiler=SimpleNamespace(CompileException=CompileException),
    driver=SimpleNamespace(CUDADriverError=CUDADriverError),
    memory=SimpleNamespace(OutOfMemoryError=_card.OutOfMemoryError),
    nvrtc=SimpleNamespace(NVRTCError=NVRTCError, getVersion=lambda: (13, 0)),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        driverGetVersion=lambda: _card.current.driver_version,
        getDevice=_current_device,
        getDeviceCount=_device_count,
        getDeviceProperties=_properties,
        memGetInfo=lambda: (_card.current.memory - _card.current.reserved, _card.current.memory),
    ),
)
