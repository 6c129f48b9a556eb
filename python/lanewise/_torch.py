"""Makes a function an op of PyTorch's."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from lanewise._native import Function, Parameter


def spell(number: int, parameter: Parameter) -> str:
    """An argument of a schema."""
    if parameter.is_array:
        return f"Tensor(a{number}!) a{number}" if parameter.is_written else f"Tensor a{number}"
    is_real = parameter.dtype in ("float16", "bfloat16", "float32", "float64")
    return f"{'float' if is_real else 'bool' if parameter.dtype == 'bool' else 'SymInt'} a{number}"


def torch_op(name: str, function: Function) -> Callable[..., Any]:
    """Registers a host function as the custom op `name`, such as `mine::layer`.

    `torch.compile` then keeps a call in its graph. The op is what `torch.library.custom_op` gives,
    so its `register_autograd` adds a backward pass.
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
    op = torch.library.custom_op(
        name,
        lambda *arguments: function(*arguments),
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

        tensors = [
            like.new_empty(
                [find_size() if size is None else size for size in own.shape],
                dtype=getattr(torch, own.dtype),
            )
            for own in results
        ]
        return tensors[0] if len(tensors) == 1 else tuple(tensors) or None

    return op
