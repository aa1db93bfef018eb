"""A setting means on a real server what it means in process, and the server's own defaults mean nothing.

Both servers answer 200 to a field that they do not know, so only the texts show that one took effect.
"""

import json

import pytest

from support.hub import hub_model
from support.local import Project
from support.manifests import served
from support.model_servers import NAME, llama_cpp, serving, vllm
from support.shared import SMOL, write_jsonl

pytestmark = [pytest.mark.model, pytest.mark.xdist_group("settings")]

TEMPLATE = """\
{{- '<|im_start|>system\\nYou are a helpful assistant.' }}
{%- if language is defined %}{{ ' You always answer in ' + language + '.' }}{% endif %}
{%- if reasoning_effort is defined %}{{ ' Your effort is ' + reasoning_effort + '.' }}{% endif %}
{{- '<|im_end|>\\n' }}
{%- for message in messages %}
{{- '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}
{%- if add_generation_prompt and ponder is defined %}{{ '[THINK]\\n' }}{% endif %}"""
# The answer's words are more than 64 tokens back, where llama.cpp's penalty stops looking by default.
QUESTION = (
    "The capital of France is Paris. " + "1, 2, 3, 4, 5, 6, 7, 8, 9, 0. " * 3 + "Which city did I name?"
)
HOT = {"temperature": 2}
SETTINGS = {
    "plain": {},
    "penalty": {"repetitionPenalty": 1.5},
    "hot": HOT,
    "min-p": HOT | {"minP": 1},
    "arguments": {"chatTemplateKwargs": {"language": "French"}},
    "effort": {"reasoningEffort": "high"},
    "thinking": {"chatTemplateKwargs": {"ponder": True}, "maxTokens": 4},
    "cut-off": {"maxTokens": 4},
}


def opinionated_model(folder):
    """SmolLM2, with a template that takes arguments and with defaults such as Qwen's models have."""
    folder.mkdir()
    for file in hub_model(SMOL).iterdir():
        (folder / file.name).symlink_to(file)
    changes = {
        "generation_config.json": {"do_sample": True, "repetition_penalty": 1.5, "top_k": 1},
        "tokenizer_config.json": {"chat_template": TEMPLATE},
    }
    for name, fields in changes.items():
        document = json.loads((folder / name).read_bytes())
        (folder / name).unlink()
        (folder / name).write_text(json.dumps(document | fields))
    return folder


@pytest.fixture(scope="module", params=["llama.cpp", pytest.param("vllm", marks=pytest.mark.vllm)])
def answers(request, tmp_path_factory):
    """Gives the row of the model in process and that of the served one, for each of SETTINGS."""
    project = Project(tmp_path_factory.mktemp("settings"))
    folder = opinionated_model(project.folder / "model")
    if request.param == "vllm":
        command = vllm(folder)
    else:
        command = llama_cpp("--chat-template", TEMPLATE, "--repeat-penalty", 1.5, "--top-k", 1)
    write_jsonl(project.folder / "city.jsonl", [{"question": QUESTION, "answer": "Paris"}])
    dataset = {"path": "city.jsonl", "prompt": "{{ question }}", "answer": "{{ answer }}"}
    with serving(command, project.folder / "server.log") as url:
        project.write(
            models=[{"name": "here", "huggingFace": {"path": "model"}}, served(url, model=NAME)],
            datasets=[
                dataset | {"name": name, "generation": {"maxTokens": 12} | settings}
                for name, settings in SETTINGS.items()
            ],
            runner={"maxNumWorkers": 1},
        )
        try:
            result = project.run()
        finally:
            project.close()
    return {name: (*result.rows("here", name), *result.rows("served", name)) for name in SETTINGS}


def test_a_servers_own_repetition_penalty_does_not_apply(answers):
    here, there = answers["plain"]
    assert there["output"] == here["output"] != answers["penalty"][0]["output"]


def test_the_manifests_repetition_penalty_applies_to_the_whole_prompt(answers):
    here, there = answers["penalty"]
    assert there["output"] == here["output"] != answers["plain"][0]["output"]


def test_a_servers_own_top_k_does_not_apply(answers):
    """With it, the sample would be a greedy text."""
    greedy = [row["output"] for name in ("plain", "penalty") for row in answers[name]]
    assert all(row["output"] not in greedy for row in answers["hot"])


def test_a_min_p_of_one_leaves_only_the_likeliest_token(answers):
    here, there = answers["min-p"]
    assert there["output"] == here["output"] == answers["plain"][0]["output"]


@pytest.mark.parametrize(("name", "more_tokens"), [("arguments", 6), ("effort", 5)])
def test_the_chat_template_gets_its_arguments(answers, name, more_tokens):
    here, there = answers[name]
    plain = answers["plain"][0]["usage"]["promptTokens"]
    assert there["usage"]["promptTokens"] == here["usage"]["promptTokens"] == plain + more_tokens
    assert there["output"] == here["output"]


def test_a_reply_that_is_cut_off_is_thinking_only_if_the_template_opened_that(answers):
    here, there = answers["thinking"]
    assert (there["outcome"], there["output"]) == (here["outcome"], here["output"]) == ("truncated", "")
    assert there["reasoning"].strip() == here["reasoning"] != ""
    here, there = answers["cut-off"]
    assert (there["finishReason"], there["output"]) == ("length", here["output"])
    assert not {"reasoning", "unmarked"} & there.keys()
