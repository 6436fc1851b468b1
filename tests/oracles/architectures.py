"""Exports models of many kinds, with PyTorch's answers to other inputs than the exported ones. Files are made once."""

import warnings

import numpy as np
import timm
import torch
import torchvision
import transformers
from models import CACHE, with_live_statistics
from torch.utils._pytree import tree_leaves


class Named(torch.nn.Module):
    """Passes its inputs by keyword, and returns the first result: the logits or the last hidden state."""

    def __init__(self, model, *names):
        super().__init__()
        self.model, self.names = model, names

    def forward(self, *inputs):
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def images(size, batch=1):
    return lambda: (torch.randn(batch, 3, size, size),)


def tokens(batch=2, length=12):
    """With a mask that hides the end of the last row."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[-1, length * 2 // 3 :] = 0
    return torch.randint(5, 99, (batch, length)), mask


def from_timm(name, size=224, **options):
    return lambda: (with_live_statistics(timm.create_model(name, **options), size), images(size))


def from_torchvision(name, size=224, **options):
    return lambda: (with_live_statistics(torchvision.models.get_model(name, **options), size), images(size))


def small(kind, auto="AutoModel", **settings):
    sizes = {"vocab_size": 100, "hidden_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    config = transformers.AutoConfig.for_model(kind, **sizes | {"use_cache": False, "pad_token_id": 0} | settings)
    return getattr(transformers, auto).from_config(config)


def encoder(kind, **settings):
    return lambda: (Named(small(kind, **settings), "input_ids", "attention_mask"), tokens)


def decoder(kind, **settings):
    return encoder(kind, auto="AutoModelForCausalLM", **settings)


def translator(kind, **settings):
    names = ("input_ids", "attention_mask", "decoder_input_ids")
    return lambda: (Named(small(kind, **settings), *names), lambda: (*tokens(), tokens(length=7)[0]))


def perceiver(kind, name, shape, **settings):
    return lambda: (Named(small(kind, **settings), name), lambda: (torch.randn(shape),))


def pretrained(name, auto="AutoModel", **settings):
    return getattr(transformers, auto).from_pretrained(name, **settings)


GROUPED = {"intermediate_size": 96, "num_key_value_heads": 2}
PAIRED = {"encoder_layers": 2, "decoder_layers": 2, "decoder_attention_heads": 4}
PICTURE = ("pixel_values", (1, 3, 224, 224))
TEXT = ("input_ids", "attention_mask")

NAMED = {
    "minilm": lambda: (Named(pretrained("sentence-transformers/all-MiniLM-L6-v2"), *TEXT), tokens),
    "distilgpt2": lambda: (
        Named(pretrained("distilbert/distilgpt2", "AutoModelForCausalLM", use_cache=False), *TEXT),
        lambda: tokens(1, 64),  # PyTorch cannot decompose it with a larger batch.
    ),
    "vit_base": lambda: (
        Named(pretrained("google/vit-base-patch16-224", "AutoModelForImageClassification"), "pixel_values"),
        images(224),
    ),
    "whisper_encoder": lambda: (
        Named(pretrained("openai/whisper-tiny").encoder, "input_features"),
        lambda: (torch.randn(1, 80, 3000),),
    ),
    "efficientnet_b0": from_torchvision("efficientnet_b0"),
    "convnext_tiny": from_torchvision("convnext_tiny"),
    "lraspp": from_torchvision("lraspp_mobilenet_v3_large", weights_backbone=None),
    "llama": decoder("llama", **GROUPED),
}

SWEEP = {
    **{
        name: from_timm(name)
        for name in (
            *("beit_base_patch16_224", "cait_xxs24_224", "coat_lite_tiny", "convit_tiny", "convnextv2_atto"),
            *("davit_tiny", "dm_nfnet_f0", "edgenext_xx_small", "efficientformerv2_s0", "efficientvit_b0"),
            *("eva02_tiny_patch14_224", "fastvit_t8", "focalnet_tiny_srf", "gcvit_xxtiny", "ghostnet_100"),
            *("gmlp_ti16_224", "hiera_tiny_224", "levit_128s", "maxvit_tiny_rw_224", "mixnet_s", "mvitv2_tiny"),
            *("nest_tiny", "pit_ti_224", "poolformer_s12", "pvt_v2_b0", "resnest14d", "sequencer2d_s", "skresnet18"),
            *("tnt_s_patch16_224", "twins_svt_small", "volo_d1_224", "xcit_nano_12_p16_224"),
        )
    },
    **{name: from_timm(name, 256) for name in ("halonet26t", "lambda_resnet26t", "mobilevit_xxs")},
    "crossvit_tiny_240": from_timm("crossvit_tiny_240"),
    **{name: from_torchvision(name) for name in ("densenet121", "shufflenet_v2_x0_5", "squeezenet1_1", "swin_v2_t")},
    "vit_b_32": from_torchvision("vit_b_32"),
    "deeplabv3": from_torchvision("deeplabv3_mobilenet_v3_large", weights_backbone=None),
    "r2plus1d_18": lambda: (torchvision.models.video.r2plus1d_18(), lambda: (torch.randn(1, 3, 4, 32, 32),)),
    "raft_small": lambda: (torchvision.models.optical_flow.raft_small(), lambda: (*images(128)(), *images(128)())),
    **{kind: encoder(kind) for kind in ("albert", "convbert", "deberta-v2", "distilbert", "mpnet", "roberta")},
    **{kind: encoder(kind) for kind in ("mobilebert", "modernbert", "roformer")},
    **{kind: decoder(kind) for kind in ("bloom", "falcon", "gpt_neox", "opt", "phi", "mamba")},
    **{kind: decoder(kind, **GROUPED) for kind in ("gemma2", "mistral", "qwen3", "olmo2")},
    "gptj": decoder("gptj", rotary_dim=8),
    "bart": translator("bart", **PAIRED),
    "t5": translator("t5", num_layers=2, num_decoder_layers=2),
    "dinov2": perceiver("dinov2", *PICTURE, image_size=112),
    "segformer": perceiver("segformer", *PICTURE, num_attention_heads=[1, 2, 5, 8]),
    "yolos": perceiver("yolos", *PICTURE),
    "wav2vec2": perceiver("wav2vec2", "input_values", (1, 4000)),
    "wavlm": perceiver("wavlm", "input_values", (1, 4000)),
}
FREE = {"minilm": {0: torch.export.Dim("batch", max=64), 1: torch.export.Dim("length", max=512)}}


def answer(model, inputs, path):
    with torch.no_grad():
        np.savez(path.with_suffix(".inputs.npz"), *inputs)
        np.savez(path, *tree_leaves(model(*inputs)))


def exported(name):
    """Returns a folder with model.pt2, core.pt2 (decomposed), and N.npz with the answers to each N.inputs.npz."""
    folder = CACHE / "architectures" / name
    if (folder / "0.npz").exists():
        return folder
    folder.mkdir(parents=True, exist_ok=True)
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        model, make_inputs = (NAMED | SWEEP)[name]()
        model.eval()
        for parameter in model.parameters() if name not in NAMED else ():
            # Some layers start as zeros, which would hide whatever comes before them.
            if not parameter.any():
                torch.nn.init.normal_(parameter, std=0.05)
        free = {"inputs": (FREE[name], FREE[name])} if name in FREE else None
        program = torch.export.export(model, make_inputs(), dynamic_shapes=free)
        torch.export.save(program, folder / "model.pt2")
        torch.export.save(program.run_decompositions(), folder / "core.pt2")
        for index, shape in enumerate([(1, 128), (5, 31), (3, 2)] if free else (), 1):
            answer(model, tokens(*shape), folder / f"{index}.npz")
        answer(model, make_inputs(), folder / "0.npz")
    return folder
