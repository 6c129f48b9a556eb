"""What a call needs of each array framework. None is imported before one of its arrays comes."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from types import BuiltinFunctionType
from typing import Any, NamedTuple

DLPACK_CUDA, DLPACK_ROCM, DLPACK_MANAGED = 2, 10, 13
# How `__dlpack__` names the default stream of each kind of device.
DEFAULT_STREAMS = {DLPACK_CUDA: 1, DLPACK_MANAGED: 1, DLPACK_ROCM: 0}
THROUGH_OP = "give a plain tensor, or call the function through lanewise.torch_op"


class Framework(NamedTuple):
    """native/Framework.h takes the fields by position."""

    # Gives a DLPack capsule, an `Exported`, or a plain tuple of a capsule and the address and size
    # of its storage.
    export: Callable[[Any], object]
    # Makes an array beside another, from a shape and the name of a dtype.
    empty: Callable[[Any, list[int], str], Any]
    # Gives the current stream of a GPU, if the framework shows it.
    stream: Callable[[int], int] | None = None
    # Waits for the work that is queued for an array on a GPU.
    wait: Callable[[Any], object] = id
    is_immutable: bool = False
    # Tells the framework that an array is about to change.
    mark_written: Callable[[Any], object] | None = None
    # Takes so many bytes on a GPU, for its current stream. Gives their owner and their address.
    allocate: Callable[[int, int], tuple[object, int]] | None = None
    # Whether `allocate` now serves on a GPU. With None, it always does.
    can_allocate: Callable[[int], bool] | None = None
    # Views a flat array with a shape, strides and the place of the first element, all in elements.
    # Gives None if the framework's arrays cannot have those strides.
    restride: Callable[[Any, list[int], list[int], int], Any] | None = None


class Exported(NamedTuple):
    """An array on the CPU. NumPy's DLPack refuses bf16 and fp8, and in old versions read-only."""

    address: int
    dtype: str
    shape: tuple[int, ...]
    strides: list[int]
    is_read_only: bool


def find_numpy_dtype(name: str) -> Any:
    is_extra = name.startswith(("bfloat", "float8"))
    return getattr(import_module("ml_dtypes"), name) if is_extra else name


def adapt_numpy(numpy: Any) -> Framework:
    def export(array: Any) -> Exported:
        if isinstance(array, numpy.ma.MaskedArray):
            raise ValueError("its mask would be lost; give array.filled()")
        steps = list(zip(array.shape, array.strides, strict=True))
        if any(size > 1 and stride % array.itemsize for size, stride in steps):
            raise ValueError("its strides are not whole elements; give a copy")
        strides = [stride // array.itemsize for _, stride in steps]
        is_read_only = not array.flags.writeable
        return Exported(array.ctypes.data, str(array.dtype), array.shape, strides, is_read_only)

    def restride(flat: Any, shape: list[int], strides: list[int], first: int) -> Any:
        steps = [stride * flat.itemsize for stride in strides]
        return numpy.ndarray(shape, flat.dtype, flat.view("u1"), first * flat.itemsize, steps)

    return Framework(
        export,
        lambda _, shape, dtype: numpy.zeros(shape, find_numpy_dtype(dtype)),
        restride=restride,
    )


def adapt_torch(torch: Any) -> Framework:
    # The public ways to a capsule and to the stream take several microseconds each.
    to_dlpack = import_module("torch.utils.dlpack").to_dlpack

    def export(tensor: Any) -> tuple[object, int, int]:
        if tensor.is_neg():
            raise ValueError("its negative bit is set; give tensor.resolve_neg()")
        capsule, storage = to_dlpack(tensor), tensor.untyped_storage()
        try:
            return capsule, storage.data_ptr(), storage.nbytes()
        except RuntimeError:
            raise ValueError(
                f"it has none, like a functional or zero tensor; {THROUGH_OP}"
            ) from None

    def allocate(device: int, size: int) -> tuple[object, int]:
        memory = torch.empty(size, dtype=torch.uint8, device=device)
        return memory, memory.data_ptr()

    def restride(flat: Any, shape: list[int], strides: list[int], first: int) -> Any:
        return flat.as_strided_(shape, strides, first) if min(strides) >= 0 else None

    return Framework(
        export,
        lambda like, shape, dtype: torch.empty(
            shape, dtype=getattr(torch, dtype), device=like.device
        ),
        getattr(torch._C, "_cuda_getCurrentRawStream", None),
        lambda array: torch.cuda.current_stream(array.device).synchronize(),
        mark_written=torch.autograd.graph.increment_version,
        allocate=allocate,
        restride=restride,
    )


def refuse_subclass(tensor: Any) -> object:
    raise ValueError(
        "its values are what its __torch_dispatch__ makes them, as in a fake tensor or a wrapper "
        f"subclass; {THROUGH_OP}"
    )


def adapt_cupy(cupy: Any) -> Framework:
    def empty(like: Any, shape: list[int], dtype: str) -> Any:
        with like.device:
            return cupy.empty(shape, find_numpy_dtype(dtype))

    def allocate(device: int, size: int) -> tuple[object, int]:
        with cupy.cuda.Device(device):
            memory = cupy.cuda.alloc(size)
        return memory, memory.ptr

    def can_allocate(device: int) -> bool:
        """The pool would lend again what a graph still uses. On AMD, CuPy captures none."""
        return cupy.cuda.runtime.is_hip or not cupy.cuda.get_current_stream(device).is_capturing()

    def restride(flat: Any, shape: list[int], strides: list[int], first: int) -> Any:
        steps = [stride * flat.itemsize for stride in strides]
        return cupy.ndarray(shape, flat.dtype, flat.data + first * flat.itemsize, steps)

    return Framework(
        lambda array: array.__dlpack__(stream=-1),
        empty,
        lambda device: cupy.cuda.get_current_stream(device).ptr,
        lambda array: cupy.cuda.get_current_stream(array.device.id).synchronize(),
        allocate=allocate,
        can_allocate=can_allocate,
        restride=restride,
    )


def export_for_default_stream(array: Any) -> object:
    stream = DEFAULT_STREAMS.get(array.__dlpack_device__()[0])
    try:
        return array.__dlpack__(stream=stream, max_version=(1, 0))
    except TypeError:  # The protocol's way to tell a producer from before DLPack 1.0.
        return array.__dlpack__(stream=stream)


def empty_by_standard(like: Any, shape: list[int], dtype: str) -> Any:
    if not hasattr(like, "__array_namespace__"):
        raise TypeError(
            f"the results would be of the type {type(like).__name__}, which has no "
            "__array_namespace__ to make them with; convert the arguments with from_dlpack"
        )
    space = like.__array_namespace__()
    return space.empty(tuple(shape), dtype=getattr(space, dtype), device=like.device)


def adapt_jax(jax: Any) -> Framework:
    return Framework(
        lambda array: export_for_default_stream(array.block_until_ready()),
        empty_by_standard,
        is_immutable=True,
    )


ANY = Framework(export_for_default_stream, empty_by_standard)
ADAPTERS = {"numpy": adapt_numpy, "torch": adapt_torch, "cupy": adapt_cupy, "jax": adapt_jax}


@cache
def adapt(name: str) -> Framework:
    return ADAPTERS[name](import_module(name))


def find(kind: type) -> Framework | None:
    """The framework of the arrays of a class, or None if they are no arrays."""
    if not hasattr(kind, "__dlpack__"):
        return None
    # That of a plain tensor is built in.
    if not isinstance(getattr(kind, "__torch_dispatch__", len), BuiltinFunctionType):
        return Framework(refuse_subclass, empty_by_standard)
    for base in kind.__mro__:
        if (name := base.__module__.partition(".")[0].removesuffix("lib")) in ADAPTERS:
            return adapt(name)
    return ANY
