"""Drive an engine, and work out what it should say with transformers alone: one row, no cache, no mask."""

import json
import random

from evalfleet_api.models import Model
from evalfleet_store.requests import GenerationRequest, LikelihoodRequest
from evalfleet_task.models.base import answer
from evalfleet_task.models.huggingface import open_engine, open_prompter
from support.tiny_models import tiny_model, tiny_tokenizer

SHOTS = "Q: 1+1?\nAnswer: 2\n\nQ: 2+2?\nAnswer: 4\n\n"
QUESTIONS = ["7?", "8?", "What is the sum?", "What is the sign?", "Why", "é" * 9, "How many legs has a cat?"]
PROMPTS = [f"{SHOTS}Q: {question}\nAnswer:" for question in QUESTIONS] + ["x", "Another start"]
CHOICES = [" A", " B", " yes", " yet more", " no"]
LIKELIHOODS = [
    LikelihoodRequest(f"{row}{choice}", prompt, choice)
    for row, prompt in enumerate(PROMPTS)
    for choice in CHOICES
]
GENERATIONS = [GenerationRequest(str(row), prompt, 3 + 5 * row % 7) for row, prompt in enumerate(PROMPTS)]


def model_at(path, *, gpus=0, name="tiny", **settings):
    return Model.model_validate({"name": name, "gpus": gpus, "huggingFace": {"path": str(path), **settings}})


def prompter_for(folder, **settings):
    return open_prompter(model_at(folder.name, **settings), folder.parent, None)


def engine_for(folder, **settings):
    return open_engine(model_at(folder.name, **settings), prompter_for(folder, **settings).pin, folder.parent)


def device():
    """The engine's: these tests run on a GPU where there is one, and the oracle always on the CPU."""
    import torch

    return "cuda" if torch.cuda.is_available() else "cpu"


def ask(engine, requests):
    """The replies in the order of the requests."""
    replies = []
    answer(engine, requests, replies.extend)
    assert sorted(reply.key for reply in replies) == sorted(request.key for request in requests)
    by_key = {reply.key: reply for reply in replies}
    return [by_key[request.key] for request in requests]


def shuffled(requests):
    return random.Random(0).sample(requests, len(requests))


def watch_inputs(engine):
    """A list that gains the `input_ids` of each forward pass."""
    seen = []
    engine.network.register_forward_pre_hook(
        lambda _, args, kwargs: seen.append(kwargs["input_ids"].tolist()), with_kwargs=True
    )
    return seen


def edit_json(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


def edit_weights(folder, change, name="model.safetensors"):
    from safetensors.torch import load, save

    file = folder / name
    weights = load(file.read_bytes())
    change(weights)
    file.write_bytes(save(weights, metadata={"format": "pt"}))


def scripted_model(folder, *scripts, tokenizer=None):
    """A model that follows each token of a script, a text or a list of tokens, with the next."""
    import torch

    tokenizer = tokenizer or tiny_tokenizer()
    tiny_model(folder, tokenizer=tokenizer, hidden_size=272, num_hidden_layers=1)

    def write(weights):
        for name in ("model.layers.0.self_attn.o_proj", "model.layers.0.mlp.down_proj", "lm_head"):
            weights[f"{name}.weight"].zero_()
        weights["model.embed_tokens.weight"] = torch.eye(len(tokenizer), 272)
        for script in scripts:
            tokens = tokenizer.encode(script, add_special_tokens=False) if isinstance(script, str) else script
            for place in range(1, len(tokens)):
                weights["lm_head.weight"][tokens[place], tokens[place - 1]] = 1

    edit_weights(folder, write)
    return folder


class Oracle:
    def __init__(self, folder):
        from transformers import AutoModelForCausalLM, AutoTokenizer

        self.tokenizer = AutoTokenizer.from_pretrained(folder)
        self.network = AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)

    def log_probabilities(self, tokens):
        import torch

        return self.network(torch.tensor([tokens]), use_cache=False).logits[0].float().log_softmax(-1)

    def score(self, context, continuation):
        """Both are lists of tokens."""
        rows = self.log_probabilities(context + continuation[:-1])[len(context) - 1 :]
        return sum(float(row[token]) for row, token in zip(rows, continuation, strict=True))

    def likelihood(self, request):
        context = self.tokenizer.encode(request.context)
        return self.score(
            context, self.tokenizer.encode(request.context + request.continuation)[len(context) :]
        )

    def text(self, request):
        prompt, output = self.tokenizer.encode(request.prompt), []
        for _ in range(request.max_tokens):
            token = int(self.log_probabilities(prompt + output)[-1].argmax())
            if token == self.tokenizer.eos_token_id:
                break
            output.append(token)
        return self.tokenizer.decode(output)
