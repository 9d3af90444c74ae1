"""Opens code that needs real memory (NumPy, sparse matrices, checks of values) to ``torch.func``.

Under a transform or forward-mode AD, the function runs on plain tensors, and each derivative runs
it again under ordinary autograd. A derivative is such a function too, so transforms nest freely.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import wraps
from itertools import compress
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad, functional


def transformable[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Wraps a function that returns a tensor or a tuple, and hides no tensor in an argument."""

    @wraps(function)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> R:
        if _is_transformed((*args, *kwargs.values())):
            return _call_plainly(function, args, kwargs)
        return function(*args, **kwargs)

    return wrapper


@torch.compiler.disable
def _call_plainly(function: Callable, args: tuple, kwargs: dict[str, Any]) -> Any:
    def call(*plain: Any) -> tuple[Any, ...]:
        out = function(*plain[: len(args)], **dict(zip(kwargs, plain[len(args) :], strict=True)))
        return out if isinstance(out, tuple) else (out,)

    out = _Plain.apply(call, *args, *kwargs.values())
    return out if len(out) > 1 else out[0]


def in_transform() -> bool:
    # Torch has no public test for this. `autograd.Function.apply` uses the same one.
    return torch._C._are_functorch_transforms_active()


def _is_transformed(values: tuple[Any, ...]) -> bool:
    return in_transform() or any(
        _is_float(value) and forward_ad.unpack_dual(value).tangent is not None for value in values
    )


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()


class _Plain(torch.autograd.Function):
    """Calls its first argument on the others."""

    @staticmethod
    def forward(function: Callable, *args: Any) -> tuple[Any, ...]:
        return function(*args)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, ...]) -> None:
        tensors = [value if isinstance(value, Tensor) else None for value in inputs]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.others = [None if isinstance(value, Tensor) else value for value in inputs]
        ctx.float_outputs = [_is_float(value) for value in output]

    @staticmethod
    def backward(ctx: Any, *grads: Any) -> tuple[Tensor | None, ...]:
        inputs, outputs = ctx.needs_input_grad, ctx.float_outputs
        return _place(_derive(ctx, functional.vjp, inputs, compress(grads, outputs)), inputs)

    @staticmethod
    def jvp(ctx: Any, *tangents: Any) -> tuple[Tensor | None, ...]:
        inputs, outputs = [_is_float(tangent) for tangent in tangents], ctx.float_outputs
        return _place(_derive(ctx, functional.jvp, inputs, compress(tangents, inputs)), outputs)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *args: Any) -> tuple[tuple, tuple]:
        def item(number: int) -> tuple[Any, ...]:
            pairs = zip(args, in_dims, strict=True)
            return _Plain.apply(*(a.select(d, number) if type(d) is int else a for a, d in pairs))

        outputs = list(zip(*map(item, range(info.batch_size)), strict=True))
        if any(not isinstance(items[0], Tensor | None) for items in outputs):
            raise ValueError("vmap cannot batch a result that holds a status. Loop over the items.")
        stacked = tuple(None if items[0] is None else torch.stack(items) for items in outputs)
        return stacked, tuple(None if value is None else 0 for value in stacked)


@torch.compiler.disable
def _derive(ctx: Any, rule: Callable, varied: Sequence[bool], vectors: Iterable[Tensor]) -> tuple:
    """Applies ``vjp`` or ``jvp`` to the saved call, in the inputs that ``varied`` marks."""
    outputs, count = ctx.float_outputs, len(varied)

    def derivative(*values: Any) -> tuple[Tensor, ...]:
        def restricted(*chosen: Tensor) -> tuple[Tensor, ...]:
            function, *args = _place(chosen, varied, values)
            return tuple(compress(function(*args), outputs))

        at = tuple(compress(values, varied))
        return rule(restricted, at, values[count:], create_graph=torch.is_grad_enabled())[1]

    saved = [o if t is None else t for t, o in zip(ctx.saved_tensors, ctx.others, strict=True)]
    return _Plain.apply(derivative, *saved, *vectors) if any(outputs) else ()


def _place(values: Iterable[Any], marks: Sequence[bool], rest: Sequence[Any] = ()) -> tuple:
    """Puts the values at the marks, and ``rest``'s entries or ``None`` elsewhere."""
    given = iter(values)
    return tuple(next(given) if m else rest[i] if rest else None for i, m in enumerate(marks))
