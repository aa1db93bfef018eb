"""Random models of a few kilobytes that load like real ones, built offline."""

import json
from pathlib import Path

BOS, EOS, END_OF_TURN = "<s>", "</s>", "<|end|>"
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for message in messages %}[{{ message.role }}]\n{{ message.content }}<|end|>"
    "{% endfor %}{% if add_generation_prompt %}[assistant]\n{% endif %}"
)

# Enough merges for a token to straddle the end of a prompt: "Answer: " + "A", or "th" + "e".
_MERGES = [("Ġ", "A"), ("Ġ", "B"), ("Ġ", "C"), ("Ġ", "D"), ("t", "h"), ("th", "e"), ("Ġ", "the")]
_ATTENTION = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
_LLAMA = {**_ATTENTION, "intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8}
ARCHITECTURES = {
    "llama": _LLAMA,
    "qwen3": _LLAMA,
    "gpt2": _ATTENTION,
    "gpt_neox": {**_ATTENTION, "intermediate_size": 64},
    "mistral": {**_LLAMA, "sliding_window": 8},
    "gemma2": {**_LLAMA, "sliding_window": 8},
    "bloom": _ATTENTION,
    "mamba": {"hidden_size": 32, "num_hidden_layers": 2, "state_size": 4},
}


def tiny_tokenizer(*, chat_template=None, adds=(BOS,)):
    """One token for each byte. `adds` holds the special tokens that it puts around a text."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors
    from transformers import PreTrainedTokenizerFast

    tokens = [BOS, EOS, END_OF_TURN, *sorted(pre_tokenizers.ByteLevel.alphabet()), *map("".join, _MERGES)]
    backend = Tokenizer(models.BPE({token: index for index, token in enumerate(tokens)}, _MERGES))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    backend.add_special_tokens([BOS, EOS, END_OF_TURN])
    backend.post_processor = processors.TemplateProcessing(
        single=[part for part in (BOS, "$A", EOS) if part == "$A" or part in adds],
        special_tokens=[(BOS, 0), (EOS, 1)],
    )
    return PreTrainedTokenizerFast(
        tokenizer_object=backend, bos_token=BOS, eos_token=EOS, chat_template=chat_template
    )


def tiny_model(
    folder, *, seed=0, architecture="llama", chat_template=None, window=512, tokenizer=None, **config
):
    """Write a model to `folder` and return that. Further keywords go into its config.json."""
    import torch
    from transformers import AutoConfig, AutoModelForCausalLM
    from transformers.utils import logging

    logging.disable_progress_bar()
    tokenizer = tokenizer or tiny_tokenizer(chat_template=chat_template)
    settings = {
        "vocab_size": len(tokenizer),
        "max_position_embeddings": window,
        "bos_token_id": tokenizer.bos_token_id,
        "eos_token_id": tokenizer.eos_token_id,
        "pad_token_id": None,
        "tie_word_embeddings": False,
        # With the usual small weights the output hardly depends on the prompt, and a wrong mask would pass.
        "initializer_range": 0.3,
        **ARCHITECTURES.get(architecture, _LLAMA),
        **config,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = AutoModelForCausalLM.from_config(AutoConfig.for_model(architecture, **settings))
    network.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return Path(folder)


_OWN_SETTINGS = """
from transformers import LlamaConfig

class Settings(LlamaConfig):
    model_type = "novel"
"""
_OWN_NETWORK = """
import torch
from transformers import LlamaModel, PreTrainedModel
from transformers.modeling_outputs import CausalLMOutput
from .settings import Settings

class Network(PreTrainedModel):
    config_class = Settings
    _supports_sdpa = True

    def __init__(self, config):
        super().__init__(config)
        self.model = LlamaModel(config)
        self.lm_head = torch.nn.Linear(config.hidden_size, config.vocab_size, bias=False)
        self.register_buffer("scale", torch.linspace(1, 2, config.vocab_size), persistent=False)
        self.post_init()

    def _init_weights(self, module):
        if isinstance(module, torch.nn.Linear):
            module.weight.data.normal_()

    def forward(self, input_ids, attention_mask=None, position_ids=None, **options):
        states = self.model(input_ids=input_ids).last_hidden_state
        return CausalLMOutput(logits=self.lm_head(states) * self.scale)
"""


def with_own_code(folder, first_line):
    """Turn a tiny Llama into an architecture that transformers lacks, which scales its logits."""
    (folder / "settings.py").write_text(first_line + _OWN_SETTINGS)
    (folder / "network.py").write_text(_OWN_NETWORK)
    config = json.loads((folder / "config.json").read_text())
    named = {"AutoConfig": "settings.Settings", "AutoModelForCausalLM": "network.Network"}
    config |= {"model_type": "novel", "architectures": ["Network"], "auto_map": named}
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def tiny_adapter(folder, base, method="LORA", *, seed=0, **config):
    """Write a PEFT adapter with random weights for the model in `base`, and return its folder."""
    import torch
    from peft import get_peft_config, get_peft_model
    from transformers import AutoModelForCausalLM

    settings = {
        "peft_type": method,
        "task_type": "CAUSAL_LM",
        "target_modules": ["q_proj", "v_proj"],
        **config,
    }
    with torch.random.fork_rng():
        torch.manual_seed(seed)
        network = get_peft_model(AutoModelForCausalLM.from_pretrained(base), get_peft_config(settings))
        for weight in network.parameters():
            if weight.requires_grad:
                weight.data.normal_(std=0.3)
    network.save_pretrained(folder)
    return Path(folder)
