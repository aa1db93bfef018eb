"""From a scorer's settings to its class, which is imported only when it is needed."""

from importlib.metadata import entry_points
from pkgutil import resolve_name

from evalfleet_api.datasets import Dataset
from evalfleet_api.errors import InvalidInputError
from evalfleet_api.scorers import Scorer
from evalfleet_task.scorers.base import BaseScorer, TextScorer
from evalfleet_task.scorers.ranking import RankingScorer

ENTRY_POINTS = "evalfleet.scorers"

_CLASSES = {
    "Exact": "texts:ExactScorer",
    "ShortAnswer": "short:ShortAnswerScorer",
    "Pattern": "texts:ExactScorer",
    "Contains": "texts:ContainsScorer",
    "F1": "texts:F1Scorer",
    "Number": "readers:NumberScorer",
    "Option": "readers:OptionScorer",
    "Math": "maths:MathScorer",
    "IFEval": "ifeval:IFEvalScorer",
    "Code": "code:CodeScorer",
    "Judge": "judge:JudgeScorer",
    "Greedy": "ranking:GreedyScorer",
    "Probability": "ranking:ProbabilityScorer",
}


def scorer_of(dataset: Dataset) -> BaseScorer:
    settings = dataset.effective_scorer
    if dataset.ranks_choices and settings.type == "Option":
        return RankingScorer(settings)
    return open_scorer(settings)


def open_scorer(settings: Scorer) -> BaseScorer:
    if settings.type == "Custom":
        return _custom(settings)
    scorer: BaseScorer = resolve_name(f"{__package__}.{_CLASSES[settings.type or 'Exact']}")(settings)
    return scorer


def _custom(settings: Scorer) -> TextScorer:
    found = entry_points(group=ENTRY_POINTS)
    if settings.name not in found.names:
        raise InvalidInputError(
            f"scorer.name: no installed package has a scorer {settings.name} (there are: "
            f"{', '.join(sorted(found.names)) or 'none'}); install it where the tasks run"
        )
    entry = found[settings.name or ""]
    try:
        scorer = entry.load()(settings)
    except Exception as error:
        raise InvalidInputError(f"scorer.name: {entry.value} cannot be loaded: {error!r}") from error
    if not isinstance(scorer, TextScorer):
        raise InvalidInputError(f"scorer.name: {entry.value} must be a subclass of TextScorer")
    return scorer
