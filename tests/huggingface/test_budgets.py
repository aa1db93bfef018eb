"""The token budget follows the model and the memory."""

import pytest

from evalfleet_store.requests import GenerationRequest
from huggingface.harness import ask, engine_for
from support.tiny_models import tiny_model

pytestmark = pytest.mark.slow

GB = 10**9


@pytest.fixture
def budgets():
    from evalfleet_task.models.huggingface import budgets

    return budgets


@pytest.mark.parametrize("architecture", ["llama", "gpt2", "gpt_neox"])
def test_the_size_of_a_cached_token_is_that_of_the_real_cache(budgets, tmp_path, monkeypatch, architecture):
    from evalfleet_task.models.huggingface.attention import SlotCache

    sizes, write = {}, SlotCache.write

    def measuring(cache, layer, slots, states):
        sizes[layer] = states[0].nbytes
        write(cache, layer, slots, states)

    monkeypatch.setattr(SlotCache, "write", measuring)
    engine = engine_for(tiny_model(tmp_path, architecture=architecture), dtype="bfloat16")
    ask(engine, [GenerationRequest("k", "text", 1)])
    assert budgets.footprint(engine.network).held == sum(sizes.values()) + max(sizes.values())


@pytest.mark.parametrize("free", [[GB], [60 * GB], [60 * GB, 20 * GB]])
def test_a_full_cache_and_a_full_pass_fit_on_the_fullest_gpu(budgets, free):
    model = budgets.Footprint(weights=16 * GB, held=135_000, fed=500_000)
    budget = budgets.gpu_budget(model, free)
    taken = budget.held * model.held / len(free) + budget.fed * model.fed
    assert min(free) / 2 < taken < min(free)


def test_on_a_cpu_the_cache_leaves_most_memory_alone_and_a_row_can_always_run(budgets):
    model = budgets.Footprint(weights=GB, held=100_000, fed=300_000)
    assert [budgets.cpu_budget(model, free).held for free in (-GB, 2 * GB, 500 * GB)] == [64, 5_000, 20_000]


@pytest.mark.parametrize(
    ("own", "files"),
    [
        ("0::/", {"memory.max": 4 * GB}),
        ("0::/slurm/job/step", {"slurm/job/step/memory.max": "max", "slurm/job/memory.max": 4 * GB}),
        ("3:cpu:/x\n2:memory:/pods/mine", {"memory/memory.limit_in_bytes": 4 * GB}),
    ],
)
def test_a_containers_or_a_jobs_limit_bounds_the_free_memory(budgets, tmp_path, monkeypatch, own, files):
    for name, limit in {"own": own, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(f"{limit}\n")
    plenty = budgets.psutil.virtual_memory()._replace(available=900 * GB)
    monkeypatch.setattr("psutil.virtual_memory", lambda: plenty)
    assert budgets.free_host_memory(tmp_path, tmp_path / "own") < 4 * GB
    assert budgets.free_host_memory(tmp_path, tmp_path / "absent") == 900 * GB
