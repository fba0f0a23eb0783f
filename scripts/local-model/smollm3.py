"""smollm3.py FOLDER: downloads Hugging Face's SmolLM3-3B and writes it to FOLDER/smollm3.gguf at 4 bits."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from gguf import GGMLQuantizationType, GGUFWriter, LlamaFileType, TokenType
from gguf.constants import MODEL_ARCH
from gguf.quants import quantize
from gguf.tensor_mapping import TensorNameMap
from huggingface_hub import snapshot_download
from numpy.typing import NDArray

Json = dict[str, Any]
Tensor = NDArray[np.float32]

SHAPE = {
    "block_count": "num_hidden_layers",
    "context_length": "max_position_embeddings",
    "embedding_length": "hidden_size",
    "feed_forward_length": "intermediate_size",
    "attention.head_count": "num_attention_heads",
    "attention.head_count_kv": "num_key_value_heads",
}


def describe(writer: GGUFWriter, config: Json) -> None:
    for key, source in SHAPE.items():
        writer.add_uint32(f"smollm3.{key}", config[source])
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    writer.add_rope_freq_base(float(config["rope_theta"]))
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_file_type(LlamaFileType.MOSTLY_Q4_0)


def add_vocabulary(writer: GGUFWriter, tokenizer: Json, size: int) -> None:
    known = {number: (text, TokenType.NORMAL) for text, number in tokenizer["model"]["vocab"].items()}
    for token in tokenizer["added_tokens"]:
        known[token["id"]] = (token["content"], TokenType.CONTROL if token["special"] else TokenType.USER_DEFINED)
    texts, types = zip(*(known.get(n, (f"<unused{n}>", TokenType.UNUSED)) for n in range(size)), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("llama-bpe")
    writer.add_token_list(texts)
    writer.add_token_types(types)
    writer.add_token_merges([" ".join(pair) for pair in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(texts.index("<|im_end|>"))
    writer.add_add_bos_token(False)


def tensors(shard: Path) -> Iterator[tuple[str, Tensor]]:
    """The file is a length, a JSON index and the data. numpy has no bfloat16: that is the top half of a float32."""
    with shard.open("rb") as file:
        index = json.loads(file.read(int.from_bytes(file.read(8), "little")))
        data_at = file.tell()
    index.pop("__metadata__", None)
    for name, entry in index.items():
        halves = np.memmap(shard, np.uint16, "r", data_at + entry["data_offsets"][0], tuple(entry["shape"]))
        yield name, np.left_shift(halves, 16, dtype=np.uint32).view(np.float32)


def interleaved(weights: Tensor, head_size: int) -> Tensor:
    """Rotary embedding pairs row i of a head with row i + half here, and with row i + 1 in GGUF."""
    within_head = np.arange(head_size).reshape(2, -1).T.ravel()
    rows = np.arange(len(weights)).reshape(-1, head_size)[:, within_head].ravel()
    return weights[rows]


def main(folder: Path) -> None:
    wanted = ["config.json", "tokenizer.json", "*.safetensors"]
    source = Path(snapshot_download("HuggingFaceTB/SmolLM3-3B", allow_patterns=wanted, local_dir=folder / "weights"))
    config = json.loads((source / "config.json").read_bytes())
    writer = GGUFWriter(folder / "smollm3.gguf", "smollm3")
    describe(writer, config)
    add_vocabulary(writer, json.loads((source / "tokenizer.json").read_bytes()), config["vocab_size"])
    names = TensorNameMap(MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for shard in sorted(source.glob("*.safetensors")):
        for original, weights in tensors(shard):
            name = f"{names[original.removesuffix('.weight')]}.weight"
            if name.endswith(("attn_q.weight", "attn_k.weight")):
                weights = interleaved(weights, config["hidden_size"] // config["num_attention_heads"])
            precision = GGMLQuantizationType.Q8_0 if name.startswith("token_embd") else GGMLQuantizationType.Q4_0
            precision = GGMLQuantizationType.F32 if weights.ndim == 1 else precision
            writer.add_tensor(name, quantize(weights, precision), raw_dtype=precision)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
