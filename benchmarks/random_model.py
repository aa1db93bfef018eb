"""Writes a model with random weights, for timing a large shape on a machine that cannot fetch one.

python random_model.py FOLDER TOKENIZER 8B|1B
"""

import sys

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

# Those of Llama 3.1 8B and Llama 3.2 1B.
COMMON = {"vocab_size": 128256, "num_attention_heads": 32, "num_key_value_heads": 8}
SHAPES = {
    "8B": {"hidden_size": 4096, "intermediate_size": 14336, "num_hidden_layers": 32},
    "1B": {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16},
}


def main(folder, tokenizer_path, shape):
    tokenizer = AutoTokenizer.from_pretrained(tokenizer_path)
    special = {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    config = LlamaConfig(max_position_embeddings=32768, **COMMON, **SHAPES[shape], **special)
    torch.manual_seed(0)
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        network = AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    network.save_pretrained(folder, max_shard_size="4GB")
    tokenizer.save_pretrained(folder)


if __name__ == "__main__":
    if len(sys.argv) != 4 or sys.argv[3] not in SHAPES:
        sys.exit(__doc__)
    main(*sys.argv[1:])
