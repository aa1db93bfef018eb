"""The entry point of extraction: from a reply to its answer, for any kind of value."""

import re
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Generic

from evalfleet_task.extraction import excerpts, extra_questions, json_fields
from evalfleet_task.extraction.edits import Rewritten, Span
from evalfleet_task.extraction.final_answer import decide
from evalfleet_task.extraction.kinds import Kind, T, Topic
from evalfleet_task.extraction.normalising import Mark, Normalised
from evalfleet_task.extraction.picker import Picker, Question
from evalfleet_task.extraction.reply import Reply
from evalfleet_task.extraction.statements import Weight
from evalfleet_task.extraction.words import all_words


@dataclass(frozen=True, slots=True)
class Reading(Generic[T]):
    # None if the reply's answer is not exactly one value.
    value: T | None
    # The position in the original reply.
    span: Span
    # Whether the reply called it the answer.
    is_marked: bool


def read(
    output: str, kind: Kind[T], question: str = "", *, language: str | None = None, cut_off: bool = False
) -> Reading[T] | None:
    """None if the reply gives no answer."""

    def holds_an_answer(part: str) -> bool:
        return _read(part, kind, question, language, cut_off=True) is not None

    # A judge repeats the question that it was shown.
    own = (
        output if kind.topic is Topic.VERDICT else extra_questions.own_part(output, holds_an_answer, question)
    )
    return _read(own, kind, question, language, cut_off=cut_off and len(own) == len(output))


def _read(
    text: str, kind: Kind[T], question: str, language: str | None, *, cut_off: bool
) -> Reading[T] | None:
    weight = partial(_weight_of_name, kind.topic)
    tagged = Rewritten(text, json_fields.as_tags(text, weight))

    def mark_of_tag(name: str) -> Mark | None:
        if name == json_fields.TAG or weight(name) > 1:
            return "tag"
        return "quoted" if kind.topic is Topic.VERDICT and all_words()["<shown>"].fullmatch(name) else None

    for kept in excerpts.to_read(tagged.text, kind.topic, question, language):
        excerpt = Rewritten(tagged.text, excerpts.omissions(tagged.text, kept))
        reply = Reply(Normalised(excerpt.text, mark_of_tag), language, [tagged, excerpt])
        found = decide(Picker(reply, kind, Question(question, kind, language)), cut_off=cut_off)
        # After a firm statement near the end, earlier text seldom matters, and would be most of the work.
        if found and found.weight >= Weight.STATED and found.span.start > len(reply.text) - excerpts.TAIL:
            break
    if found is None:
        return None
    return Reading(found.value.parsed, reply.original(found.value.span), found.form != "prose")


@lru_cache(maxsize=1024)
def _weight_of_name(topic: Topic, name: str) -> int:
    """How likely a JSON field or a tag of this name is to hold the answer, from 0 to 3."""
    words = all_words()
    spelled = re.sub(r"(?<=[a-z])(?=[A-Z])|[_-]", " ", name).lower()
    nouns = f"<{topic}>(?: (?:<option>|value|number|text))?"
    if words[rf"(?:<own final> ?)*+{nouns}(?: ?<own final>)*"].fullmatch(spelled):
        return 3 if words["<final>"].search(spelled) else 2
    is_of_a_judge = spelled in ("correct", "is correct")
    is_field = words[r"(?:<final> )?<field>"].fullmatch(spelled) is not None
    return int(is_field and (not is_of_a_judge or topic is Topic.VERDICT))
