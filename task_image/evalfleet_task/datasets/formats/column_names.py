"""The names that people usually give the columns of questions, answers and choices."""

_ANSWER_PHRASES = (
    ("expected", "output"),
    ("expected", "answer"),
    ("reference", "answer"),
    ("correct", "answer"),
    ("correct", "option"),
    ("answer", "key"),
    ("ground", "truth"),
)
# The first name of each list wins over any other. Without it, a file must have just one of the rest.
QUESTION_NAMES = ("question", "prompt", "problem", "query", "input", "q", "问题", "题目")
ANSWER_NAMES = (
    *("answer", "target", "label", "gold", "reference", "expected", "correct", "answers", "答案", "正确答案"),
    *(first + gap + second for first, second in _ANSWER_PHRASES for gap in ("", " ", "_")),
)
CHOICES_NAMES = ("choices", "options", "选项")
OPTION_WORDS = ("option", "choice", "answer", "选项")

# A line with these names is a header, and not a title above it.
USUAL_NAMES = frozenset(
    {*QUESTION_NAMES, *ANSWER_NAMES, *CHOICES_NAMES}
    | {form.format(letter) for form in ("{}", "{}.", "{})", "({})") for letter in "abcd"}
    | {word + gap + letter for word in OPTION_WORDS for gap in ("", " ", "_", "-") for letter in "abcd"}
)
