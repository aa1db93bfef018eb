"""A new metric in one file: the word error rate, which is no mean over rows and of which less is better."""

from evalfleet_task.scorers import Grade, Metric, TextScorer


class WordErrors(TextScorer):
    metrics = (
        # A long sentence counts for more than a short one. The rate passes 1 if a reply adds many words.
        Metric("wer", unit="Plain", higher_is_better=False, from_sums=lambda edits, words: edits / words),
        "exact",
    )
    is_graded = True

    def grade(self, output, reference):
        said, wanted = output.split(), reference.gold.split()
        edits = edit_distance(said, wanted)
        # An empty reply has statistics too. Every word is missing from it.
        return Grade(output.strip() or None, {"wer": (edits, len(wanted)), "exact": edits == 0})


def edit_distance(said, wanted):
    """The fewest words to insert, delete or replace."""
    costs = list(range(len(wanted) + 1))
    for position, word in enumerate(said, 1):
        before, costs = costs, [position]
        for place, other in enumerate(wanted):
            costs.append(min(before[place] + (word != other), before[place + 1] + 1, costs[-1] + 1))
    return costs[-1]
