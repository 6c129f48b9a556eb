"""The ways between PyTorch and Lanewise, none of which imports PyTorch before it is used."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from lanewise._module import Module
from lanewise._native import Function, Parameter


def import_front_end(name: str) -> Any:
    try:
        return import_module(f"lanewise._pytorch.{name}")
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}; run: pip install 'lanewise[torch]'") from error


def backend(*arguments: Any, **settings: Any) -> Any:
    """What `torch.compile` finds under the name `lanewise`."""
    return import_front_end("backend").backend(*arguments, **settings)


def export(
    model: Any,
    example_inputs: Any,
    target: str | None = None,
    *,
    dynamic_shapes: Any = None,
    embed: bool = True,
    **options: Any,
) -> Module:
    """Compiles a `torch.nn.Module` to a module with the function `forward`. It needs no GPU.

    Args:
        model: Its `forward` must pass `torch.export`.
        example_inputs: A tensor, or a tuple of the arguments. `forward` takes their tensors.
        target: As for `lanewise.compile`, like any further options.
        dynamic_shapes: As for `torch.export.export`.
        embed: Whether the weights become part of the module. If not, `forward` also takes
            `model.parameters()` and then `model.buffers()`.
    """
    front_end = import_front_end("export")
    return front_end.export(model, example_inputs, dynamic_shapes, embed, target=target, **options)


def spell(number: int, parameter: Parameter) -> str:
    """An argument of a schema."""
    if parameter.is_array:
        return f"Tensor(a{number}!) a{number}" if parameter.is_written else f"Tensor a{number}"
    is_real = parameter.dtype in ("float16", "bfloat16", "float32", "float64")
    return f"{'float' if is_real else 'bool' if parameter.dtype == 'bool' else 'SymInt'} a{number}"


def choose_strides(parameter: Parameter, shape: list[Any]) -> list[Any]:
    """What `chooseStrides` gives a call, for sizes that may be symbolic."""
    torch, span, strides = import_module("torch"), 1, list(parameter.strides)
    for stride, size in zip(strides, shape, strict=True):
        if stride is not None:
            span = torch.sym_max(span, abs(stride) * size)
    for dimension in reversed(range(len(shape))):
        if strides[dimension] is None:
            strides[dimension], span = span, span * shape[dimension]
    return strides


def pack(results: list[Any]) -> Any:
    return results[0] if len(results) == 1 else tuple(results) or None


def unpack(results: Any) -> list[Any]:
    return [] if results is None else list(results) if isinstance(results, tuple) else [results]


def torch_op(name: str, function: Function) -> Callable[..., Any]:
    """Registers a host function as the custom op `name`, such as `mine::layer`.

    `torch.compile` then keeps a call in its graph. The op is what `torch.library.custom_op` gives,
    so its `register_autograd` adds a backward pass.

    PyTorch lets no op return its argument. So the op of a function with `lane.donate` only writes
    the donated tensors, and this gives a function around it that returns them too.
    """
    torch, signature = import_module("torch"), function.signature
    count = len(signature.parameters) - signature.results
    given, results = signature.parameters[:count], signature.parameters[count:]
    if signature.is_kernel or signature.values or not any(own.is_array for own in given):
        raise TypeError(
            f"'{signature.name}' cannot be an op of PyTorch's; "
            "give a host function that takes an array, and returns tensors or nothing"
        )
    arguments = ", ".join(spell(number, own) for number, own in enumerate(given))
    donors = sorted((own.donation, n) for n, own in enumerate(given) if own.donation >= 0)
    donated = dict(donors)

    def drop_donated(*arguments: Any) -> Any:
        return pack([own for n, own in enumerate(unpack(function(*arguments))) if n not in donated])

    op = torch.library.custom_op(
        name,
        drop_donated if donors else lambda *arguments: function(*arguments),
        mutates_args=[f"a{n}" for n, own in enumerate(given) if own.is_array and own.is_written],
        schema=f"({arguments}) -> ({', '.join(['Tensor'] * len(results))})",
    )

    @op.register_fake
    def describe_results(*arguments: Any) -> Any:
        arrays = [own for own in arguments if isinstance(own, torch.Tensor)]
        like = next((own for own in arrays if not own.is_cpu), arrays[0])
        sources = iter(signature.size_sources)

        def find_size() -> Any:
            number, dimension = next(sources), next(sources)
            if number < 0:
                return torch.library.get_ctx().new_dynamic_size()
            return arguments[number].shape[dimension]

        def describe(result: Parameter) -> Any:
            shape = [find_size() if size is None else size for size in result.shape]
            dtype = getattr(torch, result.dtype)
            if result.is_dense:
                return like.new_empty(shape, dtype=dtype)
            return like.new_empty_strided(shape, choose_strides(result, shape), dtype=dtype)

        return pack([describe(own) for own in results])

    def add_donated(*arguments: Any) -> Any:
        tensors = unpack(op(*arguments))
        for result, number in donors:
            tensors.insert(result, arguments[number])
        return pack(tensors)

    return add_donated if donors else op
