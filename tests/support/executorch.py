"""Which operator fixtures a .pte can hold."""

from support.command import OPERATORS

INEXPRESSIBLE = {
    "conv_3d": "ExecuTorch has no 3-D convolution",
    "embedding_bags": "ExecuTorch can only add by index",
    "factors": "declines ferrule.linear_algebra.default",
    "input_written": "it writes to its input",
    "ordering": "declines aten.argsort.stable",
    "positions_and_bits": "declines aten.view.dtype",
    "regions": "declines torchvision.roi_align.default",
    "scattering": "ExecuTorch can only add by index",
    "solutions": "declines ferrule.linear_algebra.default",
    "special_functions": "declines ferrule.special.default",
    "transforms_of_any_length": "declines ferrule.fft.default",
    "write_to_input": "it writes to its input",
}
EXPRESSIBLE = sorted(path.stem for path in OPERATORS.glob("*.npz") if path.stem not in INEXPRESSIBLE)
