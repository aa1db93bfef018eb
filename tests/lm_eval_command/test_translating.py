"""From a command line of the harness to a manifest. Nothing is run."""

import argparse
import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from evalfleet.commands.cli import main
from evalfleet.commands.cli.harness_flags import add_harness_flags
from evalfleet.commands.lm_eval import workspace
from evalfleet.commands.lm_eval.command_line import CommandLine
from evalfleet.commands.lm_eval.models.base import Machine
from evalfleet.commands.lm_eval.translating import translate
from evalfleet.commands.lm_eval.values import read_pairs
from evalfleet.control.manifest import read_manifest

SECRET = "sk-0123456789abcdefghij"
HF = "--model_args pretrained=org/m --device cpu"
CHAT = "--model local-chat-completions -t a -a model=m,base_url=http://127.0.0.1:1/v1/chat/completions"
TEXT = "--model local-completions -t a -a model=org/m,base_url=http://127.0.0.1:1/v1/completions"


@pytest.fixture(autouse=True)
def plain_machine(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.delenv("OPENAI_API_KEY", raising=False)


@pytest.fixture
def printed(capsys):
    def printed(line):
        assert main(["lm-eval", *shlex.split(line), "--print-manifest"]) == 0, capsys.readouterr().err
        shown = capsys.readouterr()
        assert SECRET not in shown.out + shown.err
        Path("printed.yaml").write_text(shown.out)
        read_manifest(Path("printed.yaml"))
        return yaml.safe_load(shown.out)["spec"]

    return printed


def test_each_flag_has_its_field(printed):
    spec = printed(
        "run --model hf --model_args pretrained=org/m,revision=0123,dtype=half,max_length=512 peft=lora "
        "add_bos_token=True enable_thinking=False --tasks a,b* c --num_fewshot 0 --limit 10 -b auto:4 "
        """--gen_kwargs 'temperature=0.5,until=["a,b"]' --apply_chat_template --fewshot_as_multiturn false """
        "--system_instruction 'Be {{ brief }}' --include_path mine --seed 1,2,3,4 --device cuda:1 "
        "--trust_remote_code --confirm_run_unsafe_code --metadata size=3 --use_cache db --cache_requests"
    )
    settings = {"path": "org/m", "revision": "0123", "adapter": {"path": "lora", "revision": "0123"}}
    settings |= {"dtype": "float16", "addBOS": "Always", "trustRemoteCode": True}
    thinking = {"chatTemplateKwargs": {"enable_thinking": False}}
    assert spec["models"] == [{"name": "lora", "huggingFace": settings, "gpus": 1, "generation": thinking}]
    assert [dataset["lmEval"]["task"] for dataset in spec["datasets"]] == ["a", "b*", "c"]
    assert spec["datasets"][0] == {
        "lmEval": {
            "task": "a",
            "includePath": "mine",
            "applyChatTemplate": True,
            "fewShotAsMultiturn": False,
            "systemInstruction": "Be {{ brief }}",
            "genKwargs": {"temperature": 0.5, "until": ["a,b"]},
            "metadata": {"size": 3},
            "seeds": {"python": 1, "numpy": 2, "fewShot": 4},
        },
        "fewShot": {"count": 0},
        "limit": 10,
        "window": 512,
        "scorer": {"allowExecution": True},
    }
    assert (spec["seed"], spec["storage"]) == (3, {"claimName": "evals"})


@pytest.mark.parametrize(
    "line",
    [
        "-M hf -a pretrained=org/m dtype=float32 -t a b -L 0.25 -f 2 -b 8",
        """--model_args '{"pretrained": "org/m", "dtype": "float32"}' -t a -t b,a --limit=.25 -f 2""",
        "--model_args=pretrained=org/m,dtype=float32,max_length=None, --task a,b --lim 0.25 --num_f 2",
        "--config flags.yaml -f 2",
    ],
)
def test_every_spelling_means_the_same(printed, line):
    flags = {"model_args": "pretrained=org/m,dtype=float32", "tasks": ["a", "b"], "limit": 0.25}
    Path("flags.yaml").write_text(yaml.safe_dump(flags | {"num_fewshot": 5, "wandb_args": {}, "seed": None}))
    assert printed(line) == {
        "models": [{"name": "m", "huggingFace": {"path": "org/m", "dtype": "float32"}}],
        "datasets": [{"lmEval": {"task": name, "fraction": 0.25}, "fewShot": {"count": 2}} for name in "ab"],
        "storage": {"claimName": "evals"},
    }


@pytest.mark.filterwarnings("ignore::SyntaxWarning")
def test_the_flags_and_their_values_are_the_harnesss():
    from lm_eval._cli.run import Run
    from lm_eval._cli.utils import key_val_to_dict

    theirs, ours = Run(argparse.ArgumentParser().add_subparsers())._parser, argparse.ArgumentParser()
    add_harness_flags(ours)
    forms = [{(*one.option_strings, one.nargs) for one in parser._actions} for parser in (theirs, ours)]
    assert forms[0] <= forms[1]
    text = """a=1,b=-2,c=1e-3,d=TRUE,e=None,f='x,y',g=[1,"]"],h={'k':(1,2)},i=x=y,j=,k=7in,l=\\n"""
    assert read_pairs([text], "") == key_val_to_dict(text)


def test_a_folder_has_no_revision(printed):
    Path("lora").mkdir()
    settings = printed(f"{HF} -t a -a revision=step1,peft=lora")["models"][0]["huggingFace"]
    assert settings == {"path": "org/m", "revision": "step1", "adapter": {"path": "lora"}}


def test_different_seeds_sample_differently(printed):
    seeds = [printed(f"{HF} -t a {flag}").get("seed", 0) for flag in ("", "--seed 0", "--seed 1")]
    assert len(set(seeds)) == 3
    assert printed(f"{HF} -t a --seed 0,None,1234") == printed(f"{HF} -t a")


def test_a_completions_endpoint_is_asked_as_the_harness_asks_it(printed):
    spec = printed(f"{TEXT},num_concurrent=2,max_retries=3,max_gen_toks=9 -b 4 --gen_kwargs temperature=1")
    assert spec["models"][0]["openAI"] == {
        "baseURL": "http://127.0.0.1:1/v1",
        "model": "org/m",
        "api": "Completions",
        "tokenizer": {"path": "org/m", "addBOS": "Never"},
        "concurrency": 8,
        "retries": 2,
    }
    kwargs = {"temperature": 1, "do_sample": True, "max_completion_tokens": 9}
    assert spec["datasets"] == [{"lmEval": {"task": "a", "genKwargs": kwargs}, "window": 2048}]
    for as_text in ("tokenized_requests=False", "tokenizer_backend=None"):
        assert "tokenizer" not in printed(f"{TEXT},{as_text}")["models"][0]["openAI"]


def test_a_chat_endpoint_gets_its_own_generation_settings(printed):
    line = "-M openai-chat-completions -a model=gpt -t a --gen_kwargs reasoning_effort=low,presence_penalty=1"
    spec = printed(line)
    settings = {"baseURL": "https://api.openai.com/v1", "model": "gpt", "api": "Chat"}
    settings |= {"apiKeyEnv": "OPENAI_API_KEY", "extraBody": {"presence_penalty": 1}}
    assert spec["models"] == [{"name": "gpt", "openAI": settings, "generation": {"reasoningEffort": "low"}}]
    assert spec["datasets"] == [{"lmEval": {"task": "a"}}]


def test_an_endpoint_gets_the_settings_that_the_harness_would_send(printed):
    def tasks(line):
        return printed(line)["datasets"][0]["lmEval"]

    assert tasks(f"{CHAT} --gen_kwargs max_tokens=4096")["genKwargs"]["max_gen_toks"] == 4096
    marks = tasks(f"{CHAT},eos_string=<end>,think_end_token=</think>")
    assert (marks["eosString"], marks["thinkEndToken"]) == ("<end>", "</think>")
    openai = "--model openai-chat-completions -t a -a model="
    assert tasks(f"{openai}gpt-5")["genKwargs"] == {"until": [], "temperature": 1, "do_sample": True}
    assert "genKwargs" not in tasks(f"{openai}gpt-4o")


def test_vllm_is_a_launched_server(printed):
    spec = printed(
        "--model vllm -t ruler -a pretrained=org/m,tensor_parallel_size=2,max_model_len=4096,"
        f"gpu_memory_utilization=0.8,enforce_eager=True,enable_prefix_caching=False,hf_token={SECRET}"
    )
    (model,), (dataset,) = spec["models"], spec["datasets"]
    assert " ".join(model["openAI"]["launch"]["command"]) == (
        "vllm serve org/m --host 127.0.0.1 --port $(PORT) --max-model-len 4096 --tensor-parallel-size 2 "
        "--gpu-memory-utilization 0.8 --enforce-eager --no-enable-prefix-caching"
    )
    assert (model["gpus"], model["openAI"]["tokenizer"]) == (2, {"path": "org/m"})
    assert model["openAI"]["extraBody"]["skip_special_tokens"] is False
    assert dataset == {"lmEval": {"task": "ruler", "metadata": {"tokenizer": "org/m"}}, "window": 4096}


@pytest.mark.parametrize(
    ("fields", "booked", "used"),
    [
        ({}, 1, "4"),
        ({"device": "cuda:2"}, 1, "6"),
        ({"device": "cuda"}, 1, "4567"),
        ({"device": "cpu"}, 0, ""),
        ({"model_args": {"pretrained": "m", "parallelize": True}}, 4, "4567"),
        ({"model": "vllm", "model_args": {"pretrained": "m", "data_parallel_size": 3}}, 1, "456"),
    ],
)
def test_only_the_gpus_that_are_asked_for_are_used(fields, booked, used):
    line = CommandLine(**{"tasks": ["a"], "model_args": {"pretrained": "m"}} | fields)
    translation = translate(line, Machine(list("4567"), has_api_key=False))
    assert (translation.spec.models[0].gpus, "".join(translation.model.gpus)) == (booked, used)


def test_keys_travel_in_variables(printed):
    assert printed(f"{CHAT},api_key={SECRET}")["models"][0]["openAI"]["apiKeyEnv"] == "OPENAI_API_KEY"

    def variables(route):
        headers = shlex.quote(json.dumps({"header": {"api-key": SECRET, "X-Route": route}}))
        return printed(f"{CHAT} {headers}")["models"][0]["openAI"]["headersFromEnv"]

    assert variables("a")["api-key"] == "HEADER_API_KEY"
    assert variables("a")["X-Route"] != variables("b")["X-Route"]


def test_folders_and_patterns_stand_for_their_task_files(printed):
    for name in ("x/quiz.yaml", "x/other.yaml", "y/quiz.yaml"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    assert [one["lmEval"]["task"] for one in printed(f"{HF} -t ./x")["datasets"]] == [
        "x/other.yaml",
        "x/quiz.yaml",
    ]
    assert [one.get("name") for one in printed(f"{HF} -t */quiz.yaml")["datasets"]] == [None, "quiz-2"]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (HF, "--tasks: name at least one"),
        (f"{HF} -t none.yaml", "--tasks: there is no file none.yaml"),
        ("ls", "`evalfleet benchmarks WORD`"),
        (f"{HF} -t a --samples x", "--samples: rows cannot be chosen by number; use --limit"),
        (f"{HF} -t a -x", "--predict_only: every row is graded"),
        (f"{HF} -t a --hf_hub_log_args token={SECRET}", "--hf_hub_log_args: evalfleet uploads nothing"),
        (f"{HF} -t a -s", "--log_samples: it writes files, so add --output_path"),
        (f"{HF} -t a --fewshot_as_multiturn", "add --apply_chat_template"),
        (f"{HF} -t a --apply_chat_template tool_use", "--apply_chat_template: a template cannot be chosen"),
        (f"{HF} -t a --limit 0", "--limit: input should be greater than 0"),
        (f"{HF} -t a --seed 1,2", "--seed: give one seed"),
        (f"{HF} -t a --device mps", "--device: models run on cpu, cuda or cuda:N"),
        (f"{HF} -t a --model sglang", "--model: evalfleet has no type 'sglang'"),
        ("-t a", "--model_args pretrained: it is missing"),
        (f"{HF} -t a -a load_in_4bit=True", "load_in_4bit: weights are not quantized"),
        (f"{HF} -t a -a tokenizer=other", "tokenizer: the model's own is used"),
        (f"{HF} -t a -a think_end_token=151668", "give the token's text"),
        (f"{HF} -t a -a enable_thinking=True", "add think_end_token"),
        (f"{HF} -t a -a max_length=long", "max_length: expected a whole number"),
        (f"{HF} -t a -a password={SECRET}", "password: evalfleet has nothing like it for --model hf"),
        (f"{CHAT},{SECRET}", "the item after base_url is not key=value"),
        (f"""{CHAT} '{{"api_key": "{SECRET}",}}'""", "--model_args: this is no JSON object"),
        (f"{CHAT}?sig={SECRET}", "base_url: the address is stored"),
        (f"{CHAT},base_url=http://me:{SECRET}@127.0.0.1:1/chat/completions", "the address is stored"),
        (f"{CHAT} --model local-completions", "use --model local-chat-completions"),
        (f"{TEXT},base_url=http://127.0.0.1:1/v1", "such as http://localhost:8000/v1/completions"),
        (f"{TEXT},tokenizer_backend=tiktoken", "tokenizer_backend: use huggingface"),
        (f"-M vllm -t a -a pretrained=m,api_key={SECRET}", "api_key: the server's command is stored"),
        ("--config broken.yaml", "broken.yaml: line 2 is no valid YAML"),
        ("--config odd.yaml", "odd.yaml: limt: unknown field; did you mean limit?"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(capsys, line, words):
    Path("broken.yaml").write_text(f"tasks: a\nmodel_args: api_key={SECRET}: x")
    Path("odd.yaml").write_text("tasks: a\nlimt: 3")
    assert main(["lm-eval", *shlex.split(line), "--print-manifest"]) == 2
    shown = capsys.readouterr()
    assert words in shown.err
    assert SECRET not in shown.out + shown.err


def test_a_mistyped_flag_does_not_show_its_value(capsys):
    with pytest.raises(SystemExit):
        main(["lm-eval", "run", "--modelargs", SECRET, f"--api_key={SECRET}"])
    assert capsys.readouterr().err.endswith("unrecognized arguments: --modelargs --api_key\n")


def test_a_models_commands_share_an_experiment_until_one_is_fresh(tmp_path):
    def chosen(task, *, label="org/m", fresh=False):
        spec = translate(CommandLine(tasks=[task], model_args={"pretrained": "m"}), Machine([], False)).spec
        return workspace.experiments(tmp_path, label, spec, fresh=fresh)

    shared, own = chosen("a")
    assert chosen("b")[0] == shared != chosen("a", label="other/m")[0]
    (tmp_path / own).mkdir()
    assert (chosen("a"), chosen("b")[0]) == ([own], shared)
    new = chosen("a", fresh=True)[0]
    (tmp_path / new).mkdir()
    assert chosen("a")[0] == chosen("b")[0] == new != shared


def test_a_launched_servers_revision_follows_its_folder(tmp_path):
    (tmp_path / "model.safetensors").write_text("old")
    before = workspace.stamp_of([tmp_path])
    (tmp_path / "scores_2026-01-02T03-04-05.678901.json").touch()
    assert workspace.stamp_of([tmp_path]) == before
    os.utime(tmp_path / "model.safetensors", (1, 1))
    assert workspace.stamp_of([tmp_path]) not in (before, None)
    assert workspace.stamp_of(["org/m"]) is None


@pytest.mark.slow
def test_the_command_imports_no_heavy_library():
    script = "import sys, evalfleet.commands.cli.lm_eval; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"lm_eval", "datasets", "torch", "transformers"} & set(loaded.split())
