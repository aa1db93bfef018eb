"""The datasets of a manifest.

No field has a default in the schema: a stored default could not be told from the user's own value.
"""

from typing import Annotated, Literal, Self

from pydantic import ConfigDict, Field, model_validator

from evalfleet_api.models import Generation
from evalfleet_api.schema import Line, Name, Settings, Template, rules

MAX_CHOICES = 256
MAX_MESSAGES = 1000
MAX_REPEATS = 1024
Separator = Annotated[str, Field(max_length=256)]

_RANKS = "(has(self.method) && self.method == 'LogLikelihood')"
_HAS_CHOICES = "(has(self.choices) || has(self.choicesFrom))"
_ONE_QUESTION = "set exactly one of prompt, messages and messagesFrom"
_RANKING_IS_NOT_REPEATED = "method LogLikelihood gives the same answer every time; remove repeats and passAtK"
_K_NEEDS_REPEATS = "no k in passAtK may exceed repeats; raise repeats"
_ONE_SOURCE = "set choices or choicesFrom, not both"
_RANKING_NEEDS_CHOICES = "method LogLikelihood needs choices or choicesFrom"
_OPTION_NEEDS_CHOICES = "the Option scorer takes its letters from choices or choicesFrom; set one"
_RANKING_TAKES_NO_GENERATION = "method LogLikelihood generates nothing; remove generation"
_RANKING_TAKES_NO_SCORER = "method LogLikelihood picks the likeliest choice; remove scorer"


class Scorer(Settings):
    """How a generated answer is read and graded."""

    type: Literal["Exact", "Number", "Option"] = Field(
        description="Exact compares the text, Number the final number, and Option the letter of a choice."
    )
    ignore_case: bool | None = Field(None, description="For Exact: whether letter case is ignored.")

    @model_validator(mode="after")
    def _options_suit_the_type(self) -> Self:
        if self.ignore_case is not None and self.type != "Exact":
            raise ValueError("ignoreCase belongs to the Exact scorer; remove it")
        return self


class MessageTemplate(Settings):
    """One turn of a conversation."""

    role: Literal["system", "user", "assistant"] = Field(description="Whose turn it is.")
    content: Template = Field(description="A template for its text.")


class FewShot(Settings):
    """Solved examples that are put before each question."""

    count: int = Field(ge=0, le=1000, description="How many examples.")
    path: Line | None = Field(
        None, description="The file of examples. Default: the dataset's own; no row is its own example."
    )
    pick: Literal["First", "Random"] | None = Field(
        None, description="First (default) takes the first rows. Random draws for each row, from `seed`."
    )
    answer: Template | None = Field(
        None, description="A template for an example's answer. Default: the row's right answer."
    )
    separator: Separator | None = Field(
        None, description="Between examples, where there is no chat template. Default: an empty line."
    )


class Dataset(Settings):
    """Rows, how to ask them and how to grade the answers. Templates are sandboxed Jinja over a row."""

    model_config = ConfigDict(
        json_schema_extra=rules(
            (
                "[has(self.prompt), has(self.messages), has(self.messagesFrom)].exists_one(x, x)",
                _ONE_QUESTION,
            ),
            (f"!{_RANKS} || !(has(self.repeats) || has(self.passAtK))", _RANKING_IS_NOT_REPEATED),
            (
                "!has(self.passAtK) || self.passAtK.all(k, k <= (has(self.repeats) ? self.repeats : 1))",
                _K_NEEDS_REPEATS,
            ),
            ("!(has(self.choices) && has(self.choicesFrom))", _ONE_SOURCE),
            (f"!{_RANKS} || {_HAS_CHOICES}", _RANKING_NEEDS_CHOICES),
            (f"!{_RANKS} || !has(self.generation)", _RANKING_TAKES_NO_GENERATION),
            (
                f"!{_RANKS} || !has(self.scorer) || self.scorer.type == 'Option'",
                _RANKING_TAKES_NO_SCORER,
            ),
            (f"!has(self.scorer) || self.scorer.type != 'Option' || {_HAS_CHOICES}", _OPTION_NEEDS_CHOICES),
        )
    )

    name: Name = Field(description="The dataset's name in tables and paths. No part of an answer's key.")
    path: Line = Field(description="A JSON Lines or CSV file.")
    limit: int | None = Field(None, ge=1, description="Use only the first rows.")
    system: Template | None = Field(
        None, description="A template for the system message. Without a chat template, it heads the prompt."
    )
    prompt: Template | None = Field(None, description="A template for the question.")
    messages: list[MessageTemplate] | None = Field(
        None,
        min_length=1,
        max_length=64,
        description="In place of prompt: a conversation that the user ends.",
    )
    messages_from: Template | None = Field(
        None, description="In place of prompt: an expression over the row that gives such a list."
    )
    answer: Template = Field(
        description="A template for the right answer. With choices: the index from 0, letter or text of one."
    )
    answer_is: Literal["Index", "Letter", "Text"] | None = Field(
        None, description="How `answer` names a choice. Needed only where the rows leave that open."
    )
    method: Literal["Generate", "LogLikelihood"] | None = Field(
        None, description="Generate (default) asks for text. LogLikelihood picks the likeliest choice."
    )
    choices: list[Template] | None = Field(
        None, min_length=1, max_length=MAX_CHOICES, description="A template for each choice."
    )
    choices_from: Template | None = Field(
        None, description="An expression over the row that gives the list of choices, such as choices.text."
    )
    delimiter: Separator | None = Field(
        None, description="Between a prompt and its answer. Default: a space, or nothing after a chat header."
    )
    few_shot: FewShot | None = None
    generation: Generation | None = None
    scorer: Scorer | None = Field(
        None, description="How an answer is graded. Default: Option if there are choices, else Exact."
    )
    repeats: int | None = Field(
        None,
        ge=1,
        le=MAX_REPEATS,
        description="How often each row is asked. A score is the mean. Default: 1.",
    )
    pass_at_k: list[Annotated[int, Field(ge=1, le=MAX_REPEATS)]] | None = Field(
        None,
        max_length=16,
        description="For each k, the metric pass@k: the chance that one of k answers is right.",
    )
    max_rejected: int | None = Field(
        None,
        ge=0,
        description="How many rows may be refused for good (too long, filtered) and score zero, "
        "before the score is withheld. Default: 0.",
    )

    @property
    def ranks_choices(self) -> bool:
        return self.method == "LogLikelihood"

    @property
    def has_choices(self) -> bool:
        return self.choices is not None or self.choices_from is not None

    @property
    def effective_scorer(self) -> Scorer:
        return self.scorer or Scorer(type="Option" if self.has_choices else "Exact")

    @model_validator(mode="after")
    def _fields_agree(self) -> Self:
        if sum(field is not None for field in (self.prompt, self.messages, self.messages_from)) != 1:
            raise ValueError(_ONE_QUESTION)
        if self.ranks_choices and (self.repeats is not None or self.pass_at_k is not None):
            raise ValueError(_RANKING_IS_NOT_REPEATED)
        if max(self.pass_at_k or [1]) > (self.repeats or 1):
            raise ValueError(_K_NEEDS_REPEATS)
        if self.choices is not None and self.choices_from is not None:
            raise ValueError(_ONE_SOURCE)
        if self.ranks_choices and not self.has_choices:
            raise ValueError(_RANKING_NEEDS_CHOICES)
        if self.ranks_choices and self.generation is not None:
            raise ValueError(_RANKING_TAKES_NO_GENERATION)
        if self.ranks_choices and self.effective_scorer.type != "Option":
            raise ValueError(_RANKING_TAKES_NO_SCORER)
        if self.effective_scorer.type == "Option" and not self.has_choices:
            raise ValueError(_OPTION_NEEDS_CHOICES)
        if self.answer_is is not None and not self.has_choices:
            raise ValueError("answerIs says how answer names a choice; set choices, or remove it")
        return self
