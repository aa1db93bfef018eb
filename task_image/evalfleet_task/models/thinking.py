"""A model's thinking is kept apart from its answer. It is never graded, and no stop string ends it."""

from dataclasses import replace
from typing import NamedTuple

from evalfleet_task.requests import Answer, Generated, GenerationRequest

_TAGS = {
    "<think>": "</think>",
    "<thinking>": "</thinking>",
    "<seed:think>": "</seed:think>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
}


class Parts(NamedTuple):
    thinking: str | None
    # None while the thinking has not ended.
    answer: str | None


def starts_inside(request: GenerationRequest) -> bool:
    """Some chat templates end the prompt with the opening tag."""
    if request.reasoning != "Auto":
        return request.reasoning == "Always"
    return isinstance(request.prompt, str) and request.prompt.rstrip().endswith(tuple(_TAGS))


def split(request: GenerationRequest, text: str) -> Parts:
    if request.reasoning == "Never":
        return Parts(None, text)
    body = text.lstrip()
    opening = next((tag for tag in _TAGS if body.startswith(tag)), None)
    # A closing tag by itself ends thinking that a server's template opened, unless the text opens it too.
    ends = [
        (text.index(closing), closing)
        for tag, closing in _TAGS.items()
        if closing in text
        and (tag == opening or (opening is None and tag not in text[: text.index(closing)]))
    ]
    if not ends:
        inside = opening is not None or starts_inside(request)
        return Parts(body.removeprefix(opening or "").strip(), None) if inside else Parts(None, text)
    end, closing = min(ends)
    # The blank line after the tag is layout, and must not meet a stop string.
    return Parts(text[:end].lstrip().removeprefix(opening or "").strip(), text[end + len(closing) :].lstrip())


def first_stop(request: GenerationRequest, answer: str | None) -> int | None:
    return min((answer.index(stop) for stop in request.stop if answer and stop in answer), default=None)


def generated(
    request: GenerationRequest,
    text: str,
    *,
    cut_off: bool,
    prompt_tokens: int | None,
    output_tokens: int | None,
    reasoning: str | None = None,
) -> Generated:
    """From all that a model wrote. `reasoning` is thinking that a server has already taken out of `text`."""
    if reasoning and not text.lstrip().startswith(tuple(_TAGS)):
        thinking, answer = Parts(reasoning, text.lstrip())
    else:
        # An empty field still means a parser, which leaves the blank line after the tag.
        thinking, answer = split(request, text if reasoning is None else text.lstrip())
    stop = first_stop(request, answer)
    unseen_template = request.reasoning == "Auto" and not isinstance(request.prompt, str)
    return Generated(
        key=request.key,
        text=(answer or "")[:stop],
        finish_reason="length" if cut_off and stop is None else "stop",
        prompt_tokens=prompt_tokens,
        output_tokens=output_tokens,
        reasoning=reasoning or thinking,
        unmarked=text if unseen_template and cut_off and thinking is None and text else None,
    )


def settle(answers: dict[str, Answer]) -> tuple[dict[str, Answer], str | None]:
    """Tells a dataset's unmarked replies by the company they keep. Gives a warning if they have none.

    They are thinking if the model thought in every other reply.
    """
    replies = [reply for reply in answers.values() if isinstance(reply, Generated)]
    unmarked = [reply for reply in replies if reply.unmarked is not None]
    thought = {reply.reasoning is not None for reply in replies if reply.unmarked is None and reply.text}
    if unmarked and not thought and not any(reply.reasoning for reply in replies):
        return answers, "no reply ended within maxTokens; if the model thinks first, set reasoning to Always"
    if False in thought:
        return answers, None
    cut_off = (
        replace(reply, text="", reasoning=reply.unmarked, finish_reason="length") for reply in unmarked
    )
    return answers | {reply.key: reply for reply in cut_off}, None
