"""Looking inside a network while it trains."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager

from torch import Tensor, nn


@contextmanager
def watching(
    layers: Iterable[nn.Module], see: Callable[[Tensor, Tensor], object]
) -> Iterator[None]:
    """Meanwhile, `see` gets the input and the output of each call to one of these layers."""

    def hook(_: nn.Module, inputs: tuple[Tensor, ...], output: Tensor) -> None:
        see(inputs[0], output)

    with ExitStack() as hooks:
        for layer in layers:
            hooks.enter_context(layer.register_forward_hook(hook))
        yield
