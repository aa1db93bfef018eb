import pytest
import yaml

from evalfleet.commands.generate import generated_files
from evalfleet.commands.generate.structural import structural_schema
from evalfleet.control.manifest import read_manifest
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.evalrun import EvalRunSpec, EvalRunStatus
from evalfleet_api.evaltask import EvalTaskSpec, EvalTaskStatus
from evalfleet_api.pods import PodSettings, layer_pods
from support.manifests import doubling, manifest, served
from support.shared import REPOSITORY

MODEL = served("http://llm/v1")
HEAD = "apiVersion: evalfleet.dev/v1alpha1\nkind: EvalRun\nmetadata: {name: a}\n"
BOMB = "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 9)}]\n" for n in range(20)
)


def text_of(**change):
    return yaml.safe_dump(manifest(**{"models": [MODEL], "datasets": [doubling()]} | change))


def read(tmp_path, content):
    file = tmp_path / "run.yaml"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_manifest(file)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "found 0"),
        (text_of().replace("EvalRun", "evalrun"), "found 0; its kinds are 'evalrun'"),
        (f"```yaml\n{text_of()}```\n", "remove the lines of ```"),
        (HEAD.replace("apiVersion: ", "apiVersion:\xa0"), "line 1 has the space U+00A0"),
        (text_of() + "---\n" + text_of(), "found 2"),
        (text_of().replace("v1alpha1", "v2"), "apiVersion: expected"),
        (text_of().replace("quiz-run", "Quiz Run"), "metadata.name"),
        (HEAD + "models: []", "models: unknown field; does it belong under spec?"),
        (HEAD + "spec:\n\tmodels: []", "line 5, column 1"),
        (HEAD + "spec:\n  seed: 1\n  seed: 2", "line 6, column 3: seed is set twice"),
        (HEAD + "spec:\n  datasets:\n  - prompt: {{ question }}", "put the template in quotes"),
        (HEAD + "spec: &s {seed: *s}", "inside its own anchor"),
        (BOMB, "with aliases expanded"),
        ("[" * 5000, "nested more than"),
        ("#" * 2**21, "at most 1,048,576 bytes"),
        (HEAD.encode() + "# é".encode("latin-1"), "line 4 is not UTF-8"),
        (text_of(datasets=[doubling(answer=4)]), "spec.datasets[0].answer: expected text, but YAML read 4"),
        (text_of(datasets=[doubling(few_shot={})]), "few_shot: unknown field; did you mean fewShot?"),
        (text_of(datasets=[doubling(), doubling("QUIZ")]), "two datasets are named 'QUIZ'"),
        (text_of(models=[MODEL | {"name": "org/model"}]), "'org/model' cannot be a name"),
        (text_of(models=[served("llm:8000")]), "spec.models[0].openAI.baseURL: write an address"),
        (text_of(models=[served("http://me:key@llm/v1")]), "use apiKeyEnv"),
        (text_of(models=[served("http://llm/v1?api-key=1")]), "use apiKeyEnv"),
        (text_of(models=[served("http://llm/v1", headers={"X-Api-Key": "1"})]), "under headersFromEnv"),
        (text_of(models=[served("http://llm/v1", extraBody={"max_tokens": 1})]), "use generation.maxTokens"),
        (text_of(models=[MODEL | {"gpus": 4}], runner={"maxGPUs": 2}), "gpus: 4, but maxGPUs is 2"),
        (
            text_of(datasets=[doubling(method="LogLikelihood", choices=["a", "b"], scorer=None)]),
            "Chat API of model served cannot answer",
        ),
    ],
    ids=lambda value: value[:40] if isinstance(value, str) else None,
)
def test_a_mistake_is_refused_with_its_place_and_remedy(tmp_path, content, words):
    with pytest.raises(InvalidInputError) as error:
        read(tmp_path, content)
    assert str(error.value).startswith(f"{tmp_path / 'run.yaml'}: ")
    assert words in str(error.value)


@pytest.mark.parametrize(
    "content",
    [
        "",
        yaml.safe_dump({"models": [MODEL], "datasets": [doubling()]}),
        HEAD + "models: []",
        HEAD,
        *(
            yaml.safe_dump(
                {name: value for name, value in yaml.safe_load(text_of()).items() if name != missing}
            )
            for missing in ("kind", "apiVersion", "metadata")
        ),
    ],
    ids=["empty", "a bare spec", "fields beside spec", "no spec", "no kind", "no apiVersion", "no metadata"],
)
def test_a_file_without_a_manifests_outline_gets_an_example_that_can_be_copied(tmp_path, content):
    with pytest.raises(InvalidInputError) as error:
        read(tmp_path, content)
    name, spec = read(tmp_path, str(error.value).partition("looks like this:")[2])
    assert (name, spec.datasets[0].benchmark) == ("my-run", "gsm8k")


@pytest.mark.parametrize("key", ["sk-secret", "gsk_" + "aB3" * 12])
def test_a_key_pasted_into_api_key_env_is_not_repeated(tmp_path, key):
    with pytest.raises(InvalidInputError, match="apiKeyEnv") as error:
        read(tmp_path, text_of(models=[served("http://llm/v1", apiKeyEnv=key)]))
    assert key not in str(error.value)


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.encode("utf-8-sig"),
        lambda text: text.encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: text.replace("\n", "\r\n"),
        lambda text: f"kind: PersistentVolumeClaim\n---\n{text}---\n",
    ],
)
def test_a_manifest_reads_the_same_however_it_was_saved(tmp_path, save):
    assert read(tmp_path, save(text_of())) == read(tmp_path, text_of())


EXAMPLES = [
    path for path in sorted(REPOSITORY.glob("examples/**/*.yaml")) if "kind: EvalRun" in path.read_text()
]


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.name)
def test_the_examples_are_valid(example):
    assert read_manifest(example)[1].models


def test_a_stages_runner_lies_over_the_runs():
    spec = EvalRunSpec.model_validate(
        {
            "models": [MODEL],
            "datasets": [doubling()],
            "runner": {"retry": 5, "maxNumWorkers": 4, "pod": {"image": "a", "nodeSelector": {"x": "1"}}},
            "infer": {"runner": {"retry": 0, "pod": {"nodeSelector": {"y": "2"}}}},
        }
    )
    pod = {"image": "a", "nodeSelector": {"x": "1", "y": "2"}}
    assert spec.infer_runner.dump() == {"retry": 0, "maxNumWorkers": 4, "pod": pod}
    assert spec.eval_runner == spec.runner


def test_pod_lists_add_up_and_an_item_replaces_its_namesake():
    under = PodSettings(
        env=[{"name": "A", "value": "1"}, {"name": "B", "value": "1"}], tolerations=[{"key": "a"}]
    )
    over = PodSettings(env=[{"name": "A", "valueFrom": {}}], tolerations=[{"key": "a"}, {"key": "b"}])
    assert layer_pods(under, None, over).dump() == {
        "env": [{"name": "B", "value": "1"}, {"name": "A", "valueFrom": {}}],
        "tolerations": [{"key": "a"}, {"key": "b"}],
    }


def test_the_generated_files_are_current():
    stale = [path for path, text in generated_files().items() if (REPOSITORY / path).read_text() != text]
    assert stale == [], "run `make generate`"


@pytest.mark.parametrize("model", [EvalRunSpec, EvalRunStatus, EvalTaskSpec, EvalTaskStatus])
def test_every_field_is_described(model):
    def undescribed(schema, path):
        for name, field in schema.get("items", schema).get("properties", {}).items():
            if not field.get("description"):
                yield f"{path}.{name}"
            yield from undescribed(field, f"{path}.{name}")

    assert list(undescribed(structural_schema(model), "")) == []
