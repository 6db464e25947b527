"""The part of CuPy that arraytree uses. Its arrays are no numpy arrays, so a forgotten transfer fails."""

import threading
from types import SimpleNamespace

import numpy as _np

from . import card as _card
from . import compiler as _compiler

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


def _unwrapped(value, host_allowed=False):
    if isinstance(value, tuple | list):
        return type(value)(_unwrapped(item, host_allowed) for item in value)
    if isinstance(value, _np.ndarray) and not host_allowed:
        raise TypeError("Unsupported type <class 'numpy.ndarray'>")
    return value._values if isinstance(value, ndarray) else value


def _method(name):
    def method(self, *args, **kwargs):
        return self._result(getattr(self._values, name)(*args, **kwargs))

    return method


def _scalar(kind):
    return lambda self: kind(self.get())


class ndarray(_np.lib.mixins.NDArrayOperatorsMixin):
    def __init__(self, values, device):
        self._values, self.device, self.data = values, Device(device), SimpleNamespace(ptr=values.ctypes.data)
        for name in ("shape", "strides", "dtype", "size", "ndim", "flags"):
            setattr(self, name, getattr(values, name))

    def _result(self, values):
        if isinstance(values, _np.ndarray) and values.base is self._values.base:
            return ndarray(values, self.device.id)
        return _copied(values)

    all, any, argmax, astype, copy, cumsum = map(_method, ("all", "any", "argmax", "astype", "copy", "cumsum"))
    argmin, max, min, reshape, sum, view = map(_method, ("argmin", "max", "min", "reshape", "sum", "view"))
    __bool__, __int__, __float__ = map(_scalar, (bool, int, float))

    def get(self):
        _card.current.events.append(("wait", self._values.nbytes))
        return self._values.copy()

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
        return _copied(function(*_unwrapped(args), **kwargs))

    def __array_ufunc__(self, function, method, *args, out=None):
        _card.functions_used.add(function.__name__)
        result = getattr(function, method)(*_unwrapped(args), out=_unwrapped(out))
        return out[0] if out else _copied(result)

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
    return _copied(_np.zeros(shape, dtype))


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
        library = _compiler.compile_module(self._code)

        def launch(grid, block, args, *, shared_mem=0):
            card = _card.current
            card.events.append(("launch", name))
            _compiler.run(library, name, *grid, *block, args, shared_mem, (card.seed << 32) + len(card.events))

        return launch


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


def _device_count():
    if not _card.current.driver:
        raise CUDARuntimeError("cudaErrorInsufficientDriver: CUDA driver version is insufficient")
    if not _card.current.count:
        raise CUDARuntimeError("cudaErrorNoDevice: no CUDA-capable device is detected")
    return _card.current.count


class Stream:
    def __enter__(self):
        """Every launch ends before the next call, so streams change nothing."""

    def __exit__(self, *_):
        return False


cuda = SimpleNamespace(
    Device=Device,
    Stream=Stream,
    get_current_stream=Stream,
    memory=SimpleNamespace(OutOfMemoryError=_card.OutOfMemoryError),
    runtime=SimpleNamespace(
        CUDARuntimeError=CUDARuntimeError,
        getDevice=_current_device,
        getDeviceCount=_device_count,
        getDeviceProperties=lambda device: {"name": b"emulated card", "totalGlobalMem": _card.current.memory},
        memGetInfo=lambda: (_card.current.memory - _card.current.reserved, _card.current.memory),
    ),
)
