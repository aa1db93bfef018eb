"""A scripted judge, and the manifest that uses it."""

import re

from support.endpoint import doubles, question_of
from support.manifests import doubling, served


def part(body, tag):
    return re.search(rf"<{tag}>\n(.*)\n</{tag}>", question_of(body), re.DOTALL)[1]


def model_or_judge(body):
    if not body["model"].startswith("judge"):
        return doubles(body)
    is_right = part(body, "response") == f"The answer is {part(body, 'reference')}."
    return f"After comparing both, my grade is {'A' if is_right else 'B'}."


def judged(url, judge=(), scorer=(), **fields):
    return {
        "models": [served(url)],
        "judges": [served(url, "judge", **dict(judge))],
        "datasets": [doubling(scorer={"type": "Judge", "judge": "judge", **dict(scorer)}, **fields)],
    }


def asked_of(endpoint, model="judge"):
    return [question_of(body) for body in endpoint.requests if body["model"] == model]
