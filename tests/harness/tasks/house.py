"""Functions of the kinds that labs' own tasks have."""

import random


def shuffled(dataset):
    return dataset.filter(lambda row: len(row["choices"]["text"]) == 4).shuffle(seed=7)


def ends_inside_a_word(row):
    return f"{row['question']} {random.choice('xyz')} th"


def of_the_previous_row(resps, docs):
    return [resps[place - 1] for place in range(len(docs))]


def graded(row, results):
    digits = [character.isdigit() for character in results[0][:6]] or [False]
    scores = {"length": len(results[0]), "digit_acc": digits, "digit_f1": (sum(digits), len(digits))}
    # A metric that the file does not list, and that only some rows have.
    return scores | ({"words": len(results[0].split())} if len(row["question"]) % 2 else {})


def pooled(items):
    return sum(map(sum, items)) / sum(map(len, items))


def in_percent(items):
    assert all(isinstance(item, tuple) for item in items)
    return 100 * sum(right for right, _ in items) / sum(total for _, total in items)
