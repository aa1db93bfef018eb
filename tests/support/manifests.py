"""Builders for the manifests of tests."""

import json


def manifest(name="quiz-run", **spec):
    return {
        "apiVersion": "evalfleet.dev/v1alpha1",
        "kind": "EvalRun",
        "metadata": {"name": name},
        "spec": spec,
    }


def served(url, name="served", *, gpus=None, generation=None, pod=None, **settings):
    extras = {"gpus": gpus, "generation": generation, "pod": pod}
    model = {"name": name, "openAI": {"baseURL": url, "model": name} | settings}
    return model | {field: value for field, value in extras.items() if value is not None}


def launched(command, name="served", **settings):
    model = served(None, name, launch={"command": command}, **settings)
    del model["openAI"]["baseURL"]
    return model


def doubling(name="quiz", **fields):
    """A dataset for support.endpoint.doubles, which gets three rows in four right."""
    return {
        "name": name,
        "path": f"{name}.jsonl",
        "prompt": "Double {{ number }}",
        "answer": "{{ twice }}",
        "scorer": {"type": "Number"},
    } | fields


def doubling_rows(rows, first=0):
    numbers = range(first, first + rows)
    return "".join(json.dumps({"number": number, "twice": 2 * number}) + "\n" for number in numbers)


def values(scores):
    return {(score["model"], score["dataset"], score["metric"]): score.get("value") for score in scores}
