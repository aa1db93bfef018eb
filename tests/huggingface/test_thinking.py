"""A local model's thinking, in special tokens and in the marks that its tokenizer declares."""

import pytest

from evalfleet_api.errors import InvalidInputError
from evalfleet_api.models import Model
from evalfleet_store.requests import Generated, GenerationRequest
from evalfleet_task.models import thinking
from huggingface.harness import ask, edit_json, engine_for, prompter_for, scripted_model
from support.tiny_models import tiny_tokenizer

pytestmark = pytest.mark.slow

TAGGED = {
    "start_anchor": "1",
    "fields": {"reasoning_content": {"open": "<muse>", "close": "<say>"}, "content": {"close": "</s>"}},
}
CHANNELLED = {
    "start_anchor": "1",
    "fields": {
        "thinking": {"open_pattern": "<mus.>", "close": ["<|end|>", "<other>"]},
        "content": {"open": "<say>", "close": "<done>"},
    },
}


def model(folder, script, template=None):
    tokenizer = tiny_tokenizer()
    marks = ("<muse>", "<say>", "<done>", "<|channel>thought\n", "<channel|>")
    tokenizer.add_tokens([mark for mark in marks if mark in script], special_tokens=True)
    scripted_model(folder, script, tokenizer=tokenizer)
    if template:
        edit_json(folder / "tokenizer_config.json", response_template=template)
    return folder


@pytest.mark.parametrize(
    ("opening", "rest", "template"),
    [
        ("<|channel>thought\n", "<channel|>c!d", None),
        ("<|channel>thought\n", "<channel|>c!d", TAGGED),
        ("<muse>", "<say>c!d", TAGGED),
        ("<muse>", "<|end|>x<say>c<done>", CHANNELLED),
    ],
)
def test_special_tokens_mark_thinking_whether_the_model_or_the_prompt_opens_it(
    tmp_path, opening, rest, template
):
    engine = engine_for(model(tmp_path, f"1{opening}a.b{rest}</s>", template))
    asked = [("1", 20), (f"1{opening}", 20), ("1", 4), (f"1{opening}", 3)]
    requests = [GenerationRequest(str(case), *case, stop=(".", "!")) for case in asked]
    found = [(reply.reasoning, reply.text, reply.finish_reason) for reply in ask(engine, requests)]
    assert found == [("a.b", "c", "stop")] * 2 + [("a.b", "", "length")] * 2


def test_the_pin_carries_the_declared_marks_to_answers_that_were_stored_whole(tmp_path):
    pin = prompter_for(model(tmp_path, "1<muse>a<say>b", TAGGED)).pin
    local = Model.model_validate({"name": "local", "huggingFace": {"path": "model"}})
    request = GenerationRequest("k", "1", 9)
    replies = [Generated("k", text, "stop", 1, 4) for text in ("<muse>a<say>b", "a<say>b")]
    found = [thinking.reread(request, reply, local, pin) for reply in replies]
    assert [(reply.reasoning, reply.text) for reply in found] == [("a", "b"), (None, "a<say>b")]


def test_a_declaration_that_transformers_cannot_read_is_refused(folder):
    edit_json(folder / "tokenizer_config.json", response_template=TAGGED | {"version": 99})
    with pytest.raises(InvalidInputError, match=r"response_template.*upgrade transformers"):
        prompter_for(folder)
