"""PT2E quantization with ExecuTorch's quantizers, as a user would do it."""

from collections.abc import Iterable

import torch
from executorch.backends.arm.quantizer import arm_quantizer
from executorch.backends.arm.tosa.compile_spec import TosaCompileSpec
from executorch.backends.xnnpack.quantizer import xnnpack_quantizer
from torchao.quantization.pt2e.quantize_pt2e import convert_pt2e, prepare_pt2e
from torchao.quantization.pt2e.quantizer import Quantizer


def for_tosa(bits: int = 8, per_channel: bool = True) -> Quantizer:
    spec, configure = {
        8: ("TOSA-1.0+INT", arm_quantizer.get_symmetric_quantization_config),
        16: ("TOSA-1.0+INT+int16", arm_quantizer.get_symmetric_a16w8_quantization_config),
    }[bits]
    return arm_quantizer.TOSAQuantizer(TosaCompileSpec(spec)).set_global(configure(is_per_channel=per_channel))


def for_xnnpack(per_channel: bool = True, dynamic: bool = False) -> Quantizer:
    configuration = xnnpack_quantizer.get_symmetric_quantization_config(is_per_channel=per_channel, is_dynamic=dynamic)
    return xnnpack_quantizer.XNNPACKQuantizer().set_global(configuration)


def quantized(
    model: torch.nn.Module, quantizer: Quantizer, samples: Iterable[tuple[torch.Tensor, ...]]
) -> torch.fx.GraphModule:
    samples = list(samples)
    # Arm's passes cannot trace the guards.
    observed = prepare_pt2e(torch.export.export(model, samples[0]).module(check_guards=False), quantizer)
    with torch.no_grad():
        for sample in samples:
            observed(*sample)
    return convert_pt2e(observed)
