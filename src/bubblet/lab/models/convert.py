"""Turn a SmolLM checkpoint in safetensors into a GGUF file, without PyTorch.

Only this family is converted: each tokenizer needs its own splitting rule in llama.cpp, and a wrong one
would not fail but quietly give a worse model.
"""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from bubblet.model.errors import InputError

DESCRIPTIONS = ("config.json", "tokenizer.json", "tokenizer_config.json")
WEIGHTS = "*.safetensors"

Tensor = NDArray[np.float32]


def check_supported(folder: Path) -> None:
    """Refuse a checkpoint that `convert` would get wrong. This needs only its `DESCRIPTIONS`."""
    try:
        config, tokenizer = _read(folder, "config.json"), _read(folder, "tokenizer.json")
        splitters = [step["type"] for step in tokenizer["pre_tokenizer"]["pretokenizers"]]
        supported = (
            config["model_type"] == "llama"
            and not config.get("rope_scaling")
            and splitters == ["Digits", "ByteLevel"]
            and "chat_template" in _read(folder, "tokenizer_config.json")
        )
    except (OSError, ValueError, KeyError, TypeError):
        supported = False
    if not supported:
        raise InputError("only SmolLM instruction models are converted; name a GGUF file for any other model")


def convert(folder: Path, target: Path, quantisation: str) -> None:
    """Write the checkpoint in `folder` to `target`."""
    config = _read(folder, "config.json")
    writer = gguf.GGUFWriter(target, "llama")
    _describe_network(writer, config)
    _describe_tokenizer(writer, folder, config)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, tensor in _tensors(folder):
        if name.endswith("q_proj.weight"):
            tensor = _interleave(tensor, config["num_attention_heads"])
        elif name.endswith("k_proj.weight"):
            tensor = _interleave(tensor, config["num_key_value_heads"])
        kind = _kind(name, tensor, quantisation)
        stored = names.get_name(name, try_suffixes=(".weight",))
        writer.add_tensor(str(stored), gguf.quants.quantize(tensor, kind), raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _read(folder: Path, name: str) -> Any:
    return json.loads((folder / name).read_bytes())


def _describe_network(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])


def _describe_tokenizer(writer: gguf.GGUFWriter, folder: Path, config: dict[str, Any]) -> None:
    tokenizer = _read(folder, "tokenizer.json")
    vocabulary = tokenizer["model"]["vocab"]
    special = {token["id"] for token in tokenizer["added_tokens"] if token["special"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(sorted(vocabulary, key=vocabulary.get))
    writer.add_token_types(
        [gguf.TokenType.CONTROL if n in special else gguf.TokenType.NORMAL for n in range(len(vocabulary))]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(_read(folder, "tokenizer_config.json")["chat_template"])


def _tensors(folder: Path) -> Iterator[tuple[str, Tensor]]:
    """Every tensor, widened to float32. NumPy has no bfloat16, which is the top half of a float32."""
    for path in sorted(folder.glob(WEIGHTS)):
        content = np.memmap(path, dtype=np.uint8, mode="r")
        start = 8 + int.from_bytes(content[:8].tobytes(), "little")
        header = json.loads(content[8:start].tobytes())
        header.pop("__metadata__", None)
        for name, entry in header.items():
            first, last = entry["data_offsets"]
            raw = np.asarray(content[start + first : start + last])
            if entry["dtype"] == "BF16":
                values = (raw.view("<u2").astype(np.uint32) << 16).view(np.float32)
            else:
                values = raw.view({"F16": "<f2", "F32": "<f4"}[entry["dtype"]]).astype(np.float32)
            yield name, values.reshape(entry["shape"])


def _interleave(weight: Tensor, heads: int) -> Tensor:
    """Transformers rotates the two halves of a head against each other; llama.cpp rotates neighbours."""
    return weight.reshape(heads, 2, -1, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)


def _kind(name: str, tensor: Tensor, quantisation: str) -> gguf.GGMLQuantizationType:
    if tensor.ndim == 1:
        return gguf.GGMLQuantizationType.F32
    if quantisation == "Q4_0" and "layers" not in name:  # the embedding suffers most from four bits
        return gguf.GGMLQuantizationType.Q8_0
    return gguf.GGMLQuantizationType[quantisation]
