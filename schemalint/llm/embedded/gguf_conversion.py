"""Convert a checkpoint from safetensors to a quantized GGUF file, without PyTorch."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gguf
import ml_dtypes  # noqa: F401  (teaches NumPy the bfloat16 that the weights come in)
import numpy as np
from numpy.typing import NDArray
from safetensors import safe_open

from schemalint.errors import SchemalintError

Weights = NDArray[Any]
Format = gguf.GGMLQuantizationType

_BLOCK_SIZE = 32  # weights that share a scale, in both formats
_EMBEDDINGS = ("token_embd.weight", "output.weight")
# A date in the chat template would change every request from one day to the next.
_DATE = re.compile(r"""(Today's Date: ["'] \+ )?strftime_now\([^)]*\)(?(1) \+ ["']\.\s*)""")


@dataclass(frozen=True)
class Family:
    architecture: str
    pre_tokenizer: str  # llama.cpp's name for the steps in `splitters`
    splitters: tuple[list[str], ...]
    weights: str  # the format of all but the embeddings, which have 8 bits


_FAMILIES = [
    Family("llama", "smollm", (["Digits", "ByteLevel"],), "Q8_0"),
    Family("granite", "refact", (["ByteLevel"], ["Digits", "ByteLevel"]), "Q4_0"),
    Family("smollm3", "llama-bpe", (["Split", "ByteLevel"],), "Q4_0"),
]


def family_of(folder: Path, name: str) -> Family:
    """Refuses a model that would convert without an error and then write nonsense."""
    config = _read(folder, "config.json")
    steps = _read(folder, "tokenizer.json").get("pre_tokenizer") or {}
    splitters = [step.get("type") for step in steps.get("pretokenizers", [steps])]
    for family in _FAMILIES if _chat_template(folder) and not config.get("rope_scaling") else ():
        if config.get("model_type") == family.architecture and splitters in family.splitters:
            return family
    raise SchemalintError(
        f"can't convert {name}: only chat models built like SmolLM2, SmolLM3 or Granite 3 are "
        "converted. Download a GGUF file of it and pass --model local/PATH.gguf"
    )


def convert(folder: Path, target: Path, family: Family) -> None:
    """Holds one tensor in memory at a time."""
    config = _read(folder, "config.json")
    writer = gguf.GGUFWriter(target, family.architecture)
    _add_architecture(writer, config, family)
    _add_tokenizer(writer, folder, config, family)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    tensors = []
    for shard, key, shape in _tensors(folder):
        name = names.get_name(key, try_suffixes=(".weight", ".bias"))
        form = Format.F32
        if len(shape) == 2 and shape[1] % _BLOCK_SIZE == 0:
            form = Format.Q8_0 if name in _EMBEDDINGS else Format[family.weights]
        size = math.prod(gguf.quant_shape_to_byte_shape(shape, form))
        writer.add_tensor_info(name, shape, np.dtype(np.float32), size, raw_dtype=form)
        tensors.append((shard, key, form))
    try:
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_ti_data_to_file()
        for shard, key, form in tensors:
            writer.write_tensor_data(gguf.quantize(_weights(shard, key, config), form))
    finally:
        writer.close()


def _read(folder: Path, name: str) -> Any:
    path = folder / name
    return json.loads(path.read_bytes()) if path.exists() else {}


def _chat_template(folder: Path) -> Any:
    if (path := folder / "chat_template.jinja").exists():
        return path.read_text(encoding="utf-8")
    return _read(folder, "tokenizer_config.json").get("chat_template")


def _add_architecture(writer: Any, config: dict[str, Any], family: Family) -> None:
    writer.add_file_type(gguf.LlamaFileType[f"MOSTLY_{family.weights}"])
    writer.add_vocab_size(config["vocab_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    if family.architecture == "granite":
        writer.add_attention_scale(config["attention_multiplier"])
        writer.add_embedding_scale(config["embedding_multiplier"])
        writer.add_residual_scale(config["residual_multiplier"])
        writer.add_logit_scale(config["logits_scaling"])


def _add_tokenizer(writer: Any, folder: Path, config: dict[str, Any], family: Family) -> None:
    tokenizer = _read(folder, "tokenizer.json")
    tokens = {index: text for text, index in tokenizer["model"]["vocab"].items()}
    kinds = dict.fromkeys(tokens, gguf.TokenType.NORMAL)
    for added in tokenizer["added_tokens"]:
        tokens[added["id"]] = added["content"]
        special = added["special"]
        kinds[added["id"]] = gguf.TokenType.CONTROL if special else gguf.TokenType.USER_DEFINED
    indexes = range(config["vocab_size"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(family.pre_tokenizer)
    writer.add_token_list([tokens.get(index, f"[PAD{index}]") for index in indexes])
    writer.add_token_types([kinds.get(index, gguf.TokenType.UNUSED) for index in indexes])
    vocabulary = gguf.SpecialVocab(folder, load_merges=True)
    vocabulary.add_special_token["bos"] = False
    if isinstance(template := _chat_template(folder), str):
        vocabulary.chat_template = _DATE.sub(lambda date: "" if date[1] else "''", template)
    vocabulary.add_to_gguf(writer, quiet=True)


def _tensors(folder: Path) -> Iterator[tuple[Path, str, list[int]]]:
    for shard in sorted(folder.glob("*.safetensors")):
        with safe_open(shard, framework="numpy") as tensors:
            for key in tensors.offset_keys():
                yield shard, key, tensors.get_slice(key).get_shape()


def _weights(shard: Path, key: str, config: dict[str, Any]) -> Weights:
    with safe_open(
        shard, framework="numpy"
    ) as tensors:  # closing it frees the pages that were read
        weights: Weights = tensors.get_tensor(key)
    if key.endswith("q_proj.weight"):
        return _interleave(weights, config["num_attention_heads"])
    if key.endswith("k_proj.weight"):
        return _interleave(weights, config["num_key_value_heads"])
    return weights


def _interleave(weights: Weights, heads: int) -> Weights:
    """Transformers rotates the two halves of a head, and llama.cpp neighbouring rows."""
    rows, columns = weights.shape
    return weights.reshape(heads, 2, -1, columns).swapaxes(1, 2).reshape(rows, columns)
