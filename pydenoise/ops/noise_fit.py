"""The whole noise model from samples of a residual, in one call."""

from torch import Tensor

from pydenoise.ops import native

EM_STEPS = 32  # components that overlap converge slowly


def _new_model(noise: Tensor, components: int) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    def new(length: int) -> Tensor:
        return noise.new_empty((*noise.shape[:-1], length))

    return new(components), new(components), new(1), new(1), new(2)


@native.operator(fake=lambda noise, *others: _new_model(noise, others[-1]))
def fit_noise(
    noise: Tensor,
    intensity: Tensor,
    scale: Tensor,
    residual: Tensor,
    below: Tensor,
    components: int,
) -> tuple[Tensor, Tensor, Tensor, Tensor, Tensor]:
    """From the fields of a `Sample` to those of a `NoiseFit`, which describe them."""
    samples = noise, intensity, scale, residual, below
    native.check(noise=noise, intensity=intensity, scale=scale, residual=residual, below=below)
    if any(sample.shape != noise.shape for sample in samples):
        raise ValueError("the samples must have one shape")
    model = _new_model(noise, components)
    shape = noise.shape[:-1].numel(), 1, noise.shape[-1]
    native.call("fit_noise", shape, *samples, components, EM_STEPS, *model, scratch=True)
    return model
