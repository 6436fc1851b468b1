"""The chat model in each form, for Ferrule and its peers. Needs PyTorch; files are made once."""

import subprocess
import sys
import warnings
from pathlib import Path

import decoders
import models
import torch
from generation_peer import CAPACITY

GGUF_TYPES = {"float32": "F32", "bfloat16": "BF16", "int8": "Q8_0", "8da4w": "Q4_0"}
GGUF_NAMES = {
    "model.embed_tokens": "token_embd",
    "model.norm": "output_norm",
    "model.layers": "blk",
    "input_layernorm": "attn_norm",
    "post_attention_layernorm": "ffn_norm",
    "self_attn.o_proj": "attn_output",
    **{f"self_attn.{part}_proj": f"attn_{part}" for part in "qkv"},
    **{f"mlp.{part}_proj": f"ffn_{part}" for part in ("gate", "up", "down")},
}


def path_of(name: str) -> Path:
    folder = models.CACHE / "bench/chat"
    folder.mkdir(parents=True, exist_ok=True)
    return folder / name


def for_ferrule(form: str) -> Path:
    path, partial = path_of(f"{form}.pt2"), path_of("partial.pt2")
    if not path.exists():
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.export.save(decoders.exported(decoders.chat_model(form), CAPACITY), partial)
        partial.rename(path)
    return path


def write_gguf(path: Path) -> None:
    import gguf

    model = decoders.chat_model("float32")
    config, writer = model.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_vocab_size(config.vocab_size)
    writer.add_tokenizer_model("none")
    for name, weight in model.named_parameters():
        if name.endswith(("q_proj.weight", "k_proj.weight")):  # llama.cpp rotates neighbours, and not halves.
            weight = weight.view(-1, 2, config.head_dim // 2, weight.shape[1]).transpose(1, 2).reshape(weight.shape)
        for theirs, its in GGUF_NAMES.items():
            name = name.replace(theirs, its)
        writer.add_tensor(name, weight.detach().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def for_llama_cpp(form: str) -> Path:
    import llama_cpp

    path, partial = path_of(f"{form}.gguf"), path_of("partial.gguf")
    if path.exists():
        return path
    if form == "float32":
        write_gguf(partial)
    else:
        settings = llama_cpp.llama_model_quantize_default_params()
        settings.ftype = getattr(llama_cpp, f"LLAMA_FTYPE_MOSTLY_{GGUF_TYPES[form]}")
        if llama_cpp.llama_model_quantize(bytes(for_llama_cpp("float32")), bytes(partial), settings) != 0:
            sys.exit(f"llama.cpp cannot quantize to {GGUF_TYPES[form]}")
    return partial.rename(path)


def for_onnx_runtime() -> Path:
    folder = path_of("int4.onnx")
    if not (folder / "genai_config.json").exists():
        builder = ("-m", "onnxruntime_genai.models.builder", "-m", decoders.CHAT_MODEL, "-p", "int4", "-e", "cpu")
        places = ("-o", str(folder), "-c", str(path_of("downloads")), "--extra_options", "hf_token=false")
        subprocess.run([sys.executable, *builder, *places], check=True, stdout=subprocess.DEVNULL)
    return folder
