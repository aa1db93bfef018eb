"""What `evalfleet import` carries over, and what it says of the rest."""

import re
import textwrap

import pytest

from evalfleet.commands.cli import main
from evalfleet.commands.opencompass.converting import convert
from evalfleet.commands.opencompass.datasets import BUILT_INS, built_in_for
from evalfleet.control.manifest import read_manifest
from evalfleet_api.errors import InvalidInputError
from evalfleet_task.benchmarks import resolve

MODEL = "models = [dict(type=HuggingFaceBaseModel, path='lab/m')]\n"
DATASET = """\
with read_base():
    from opencompass.configs.datasets.gsm8k.gsm8k_gen_1d7fe4 import gsm8k_datasets
datasets = gsm8k_datasets
"""


@pytest.fixture
def imported(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def imported(text, rest=""):
        (tmp_path / "My_eval.py").write_text(textwrap.dedent(text).lstrip("\n") + "\n" + rest)
        return convert(tmp_path / "My_eval.py")

    return imported


def noted(converted):
    lines = {}
    for note in converted.notes:
        lines[note.line.number] = f"{lines.get(note.line.number, '')}{note.words}\n"
    return lines


def test_the_printed_manifest_reads_back_and_holds_no_key(imported, tmp_path, capsys):
    converted = imported(
        """
        from opencompass.models import OpenAISDK
        roles = dict(round=[dict(role='BOT', api_role='BOT', generate=True)])
        models = [
            dict(type=OpenAISDK, abbr='qwen 3/8b', path='1e3', key='sk-hush', meta_template=roles,
                 openai_api_base='http://llm:8000/v1/chat/completions', query_per_second=2, retry=3,
                 max_workers=64, temperature=0.6, max_out_len=4096, extra_body={'y': 'n'}),
        ]
        eval = dict(partitioner=dict(type=NaivePartitioner, n=10))
        work_dir = 'out/here'
        """,
        DATASET,
    )
    assert main(["import", "My_eval.py"]) == 0
    out, err = capsys.readouterr()
    (tmp_path / "run.yaml").write_text(out)

    assert read_manifest(tmp_path / "run.yaml") == ("my-eval", converted.spec)
    assert converted.fields["models"] == [
        {
            "name": "qwen-3-8b",
            "openAI": {
                "model": "1e3",
                "baseURL": "http://llm:8000/v1",
                "apiKeyEnv": "EVALFLEET_KEY_QWEN_3_8B",
                "requestsPerMinute": 120,
                "retries": 2,
                "concurrency": 64,
                "extraBody": {"y": "n"},
            },
            "generation": {"maxTokens": 4096, "temperature": 0.6},
        }
    ]
    assert (converted.keys, "hush" in out + err) == ({"EVALFLEET_KEY_QWEN_3_8B": "sk-hush"}, False)
    assert [line.split(":")[1] for line in err.splitlines()] == ["4", "12"]
    assert (out.startswith("# My_eval.py:4: models.key"), '"n": 10' in out) == (True, True)
    assert converted.spec.work_dir("") == "out/here"


def test_models_that_a_loop_makes_are_carried_over(imported):
    converted = imported(
        """
        import torch
        from copy import deepcopy
        common = dict(type='opencompass.models.HuggingFacewithChatTemplate', batch_size=8,
            run_cfg=dict(num_gpus=2),
            model_kwargs=dict(device_map='auto', torch_dtype=torch.bfloat16, trust_remote_code=True))
        models = []
        for name, path in [('a', 'lab/one'), ('b', 'lab/two')]:
            model = deepcopy(common)
            model.update(abbr=f'{name}-hf', path=path)
            if name == 'b':
                model['generation_kwargs'] = dict(do_sample=True, top_p=0.9)
                model['run_cfg']['num_gpus'] = 1
            models.append(model)
        """,
        DATASET,
    )
    settings = {"chatTemplate": "Always", "batchSize": 8, "dtype": "bfloat16", "trustRemoteCode": True}
    assert converted.fields["models"] == [
        {"name": "a-hf", "huggingFace": {"path": "lab/one"} | settings, "gpus": 2},
        {
            "name": "b-hf",
            "huggingFace": {"path": "lab/two"} | settings,
            "gpus": 1,
            "generation": {"temperature": 1, "topP": 0.9},
        },
    ]
    assert len(converted.notes) == 1


def test_datasets_are_gathered_and_changed_as_configurations_do_it(imported, tmp_path):
    (tmp_path / "mine.py").write_text("\n" + MODEL.replace("')", "', max_seq_len=2048)"))
    converted = imported("""
        with read_base():
            from opencompass.configs.datasets.mmlu.mmlu_ppl_ac766d import mmlu_datasets
            from opencompass.configs.datasets.mmlu.mmlu_gen import mmlu_datasets as asked_datasets
            from opencompass.configs.datasets.math.math_gen_265cce import math_datasets
            from opencompass.configs.models.qwen3.hf_qwen3_8b import models as qwen_model
            from .mine import models as my_model
            from opencompass.configs.summarizers.medium import summarizer
        datasets = sum((v for k, v in locals().items() if k.endswith('_datasets')), [])
        models = sum([v for k, v in locals().items() if k.endswith('_model')], [])
        for d in datasets:
            d['reader_cfg']['test_range'] = '[0:10]'
        for d in asked_datasets[1:3]:
            d['n'] = 4
            d['infer_cfg']['inferencer']['max_out_len'] = 64
            d['eval_cfg']['evaluator']['judge_cfg'] = dict()
    """)
    assert converted.fields["datasets"] == [
        {"benchmark": "mmlu", "limit": 10},
        {"benchmark": "mmlu", "name": "mmlu-2", "method": "Generate", "limit": 10, "repeats": 4}
        | {"generation": {"maxTokens": 64}},
    ]
    assert [model.name for model in converted.spec.models] == ["m"]
    words = {
        3: "line 12 picks",
        4: "no built-in",
        5: "hf_qwen3_8b",
        7: "summarizer",
        15: "evaluator.judge_cfg",
    }
    assert all(word in noted(converted)[line] for line, word in words.items()), converted.notes
    assert any(str(note).startswith("mine.py:2: models.max_seq_len") for note in converted.notes)


def test_nothing_is_executed_and_what_cannot_be_told_is_listed(imported, tmp_path):
    converted = imported(
        """
        import os, pathlib
        pathlib.Path('ran').touch()
        mark = open('ran', 'w')
        n = 100
        while True:
            n = 200
        models = [dict(type=HuggingFace, path='lab/m', max_out_len=n), *more(), dict(type=Claude, path='c')]
        work_dir = os.environ['OUT']
        infer = dict(runner=dict(type=RJOBRunner, phase='i', rjob_cfg=dict(env=dict(HF_TOKEN='hush', A=1))))
        """,
        DATASET,
    )
    assert not (tmp_path / "ran").exists()
    assert converted.fields["models"] == [
        {"name": "m", "huggingFace": {"path": "lab/m", "chatTemplate": "Never"}}
    ]
    assert converted.fields["infer"] == {"runner": {"type": "RJOB", "rjob": {"env": {"A": "1"}}}}
    lines = noted(converted)
    assert sorted(lines) == [2, 5, 7, 8, 9, 12]
    assert all(word in lines[7] for word in ("max_out_len", "Claude", "models: only running"))
    assert ("$OUT" in lines[8], "phase" in lines[9], "like a key" in lines[9]) == (True, True, True)


def test_a_watcher_and_a_concurrent_task_are_carried_over_and_a_split_of_eval_is_not(imported):
    converted = imported(
        """
        infer = dict(runner=dict(type=LocalRunner, task=dict(type=OpenICLInferConcurrentTask)))
        eval = dict(partitioner=dict(type=SizePartitioner, max_task_size=10),
                    runner=dict(type=SlurmRunner, extra_command=['--mem=1G'],
                                task=dict(type=OpenICLEvalWatchTask, heartbeat_timeout=90, watch_interval=5)))
        """,
        MODEL + DATASET,
    )
    assert converted.fields["infer"] == {"runner": {"type": "Local"}, "task": "InferConcurrent"}
    assert converted.fields["eval"] == {
        "runner": {"type": "Slurm", "slurm": {"extraArgs": ["--mem=1G"]}},
        "task": "EvalWatch",
        "heartbeatTimeoutSeconds": 90,
    }
    assert sorted(noted(converted)) == [2, 4, 8]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("models = [", r"My_eval\.py:1: not valid Python"),
        (DATASET, "no models that can be carried over"),
        (
            MODEL + "datasets = [dict(type=Mine, path='x')]",
            r"(?s)no datasets.*My_eval\.py:2: datasets: a dataset",
        ),
        (
            DATASET + "models = [dict(type=OpenAI, path='m', openai_api_base=find())]",
            ":4: models: its address is not known",
        ),
        ("a = [1]\nfor _ in range(99):\n    a += a", r"My_eval\.py:3: reading it takes over"),
        ("a = 'x'\nfor _ in range(99):\n    a = a + a", "takes over"),
        ("r = range(9999)\na = [1 for _ in r for _ in r if False]", "takes over"),
        ("a = " + "+".join(["1"] * 100_000), "nested too deeply"),
        ("with read_base():\n    from .My_eval import models", "in a circle"),
    ],
    ids=["syntax", "no model", "no dataset", "no address", "list", "text", "loops", "deep", "circle"],
)
def test_what_gives_no_run_is_refused_in_words(imported, text, words):
    with pytest.raises(InvalidInputError, match=words):
        imported(text)


@pytest.mark.parametrize("start", BUILT_INS)
@pytest.mark.parametrize("ending", ["gen", "ppl_a1b2c3", "0shot_gen", "5shot_gen"])
def test_every_bundled_name_gives_a_dataset_that_resolves(imported, start, ending):
    converted = imported(re.sub(r"gsm8k_gen_\w+", f"{start}_{ending}", DATASET), MODEL)
    assert resolve(converted.spec.datasets[0], converted.spec.models).dataset.benchmark == BUILT_INS[start]


@pytest.mark.parametrize(
    "file", ["math_gen", "humaneval_plus_gen_8e312c", "sanitized_mbpp_gen", "mmlu_cf_gen", "ARC_c_clean_ppl"]
)
def test_a_variant_with_other_rows_has_no_built_in(file):
    assert built_in_for(file) is None


@pytest.mark.parametrize(
    "runner",
    [
        "type=SlurmRunner, extra_command=['--export=ALL,HF_TOKEN=hush']",
        "type=RJOBRunner, rjob_cfg=dict(extra_args=['-e', 'HF_TOKEN=hush'])",
        "type=RJOBRunner, rjob_cfg=dict(env=['AWS_ACCESS_KEY_ID=hush', 'MAX_TOKENS=5'])",
        "type=DLCRunner, aliyun_cfg=dict(extra_envs=['MAX_TOKENS=5', 'A=1 X_SK=hush', 'p=http://u:hush@h'])",
    ],
)
def test_a_key_among_a_runners_variables_or_arguments_is_left_out(imported, runner):
    converted = imported(f"infer = dict(runner=dict({runner}))", MODEL + DATASET)
    shown = f"{converted.fields}{converted.notes}"
    assert ("hush" in shown, "MAX_TOKENS" in shown) == (False, "MAX_TOKENS" in runner)
    assert "like a key" in noted(converted)[1]


def test_common_expressions_give_what_python_would(imported):
    converted = imported(
        """
        import os
        root = '/models'
        def unused():
            root = 'other'
        models = [dict(type=VLLM, path=os.path.join(root, 'm-{}b'.format(7)), max_out_len=2**12,
                       generation_kwargs=dict(temperature=0.6, top_k=-1))]
        """,
        DATASET,
    )
    (model,) = converted.fields["models"]
    assert model["huggingFace"]["path"] == "/models/m-7b"
    assert model["generation"] == {"maxTokens": 4096, "temperature": 0.6}


@pytest.mark.parametrize(
    ("statement", "words"),
    [
        ("datasets += [d for i, d in enumerate(datasets) if i >= 1]", "only running"),
        ("datasets[0]['eval_cfg']['pred_postprocessor'] = None", "pred_postprocessor"),
    ],
)
def test_what_is_done_to_a_bundled_dataset_is_never_dropped_unsaid(imported, statement, words):
    assert words in noted(imported(DATASET + statement, MODEL))[4]


BUNDLED = """
with read_base():
    from opencompass.configs.datasets.collections.some import datasets
    from opencompass.configs.models.lab.hf_m import models
    from opencompass.configs.summarizers.some import summarizer
"""


def test_bundled_models_and_collections_are_read_from_a_checkout_on_the_path(
    imported, tmp_path_factory, monkeypatch
):
    with pytest.raises(InvalidInputError) as refusal:
        imported(BUNDLED)
    assert str(refusal.value).count("name its checkout in PYTHONPATH") == 2

    checkout = tmp_path_factory.mktemp("checkout")
    files = {
        "models/lab/hf_m.py": MODEL,
        "summarizers/some.py": "print('groups')",
        "datasets/piqa/piqa_ppl.py": "piqa_datasets = [dict(type=Theirs, path='opencompass/piqa')]",
        "datasets/collections/some.py": (
            "with read_base():\n"
            "    from ..piqa.piqa_ppl import piqa_datasets\n"
            "    from ..race.race_ppl import race_dataset\n"
            "datasets = [*piqa_datasets, race_dataset]\n"
        ),
    }
    for name, text in files.items():
        file = checkout / "opencompass/configs" / name
        file.parent.mkdir(parents=True)
        file.write_text(text)
    monkeypatch.syspath_prepend(checkout)
    converted = imported(BUNDLED)

    assert converted.fields["datasets"] == [{"benchmark": "piqa"}]
    assert [model.name for model in converted.spec.models] == ["m"]
    assert sorted(note.words.split()[1] for note in converted.notes) == ["it", "piqa_ppl:", "race_ppl"]


def test_a_file_of_ones_own_may_be_called_datasets(imported, tmp_path):
    (tmp_path / "datasets.py").write_text(DATASET)
    converted = imported("with read_base():\n    from .datasets import datasets", MODEL)
    assert converted.fields["datasets"] == [{"benchmark": "gsm8k"}]


def test_a_chat_format_an_end_mark_and_a_top_k_of_one_keep_their_meaning(imported):
    converted = imported(
        """
        models = [dict(type=TurboMindModel, path='lab/m', max_out_len=64, stop_words=['Q:'], end_str='<e>',
                       meta_template=dict(round=[dict(role='HUMAN', begin='<u>')]),
                       gen_config=dict(top_k=1, temperature=1e-6, top_p=0.9, max_new_tokens=64))]
        """,
        DATASET,
    )
    (model,) = converted.fields["models"]
    assert model["huggingFace"]["chatTemplate"] == "Auto"
    assert model["generation"] == {"maxTokens": 64, "stop": ["Q:", "<e>"], "temperature": 0}
    assert ("own chat template" in noted(converted)[2], 3 in noted(converted)) == (True, False)


@pytest.mark.parametrize("file", ["mbpp_repeat_gen", "aime2025_llmjudge_academic", "humaneval_passk_gen"])
def test_repeats_that_a_name_does_not_count_are_listed(file):
    assert "unless you set repeats" in " ".join(built_in_for(file).remarks)
