"""The rows of a dataset with method Perplexity. Each is one document, with no question and no answer."""

from evalfleet_api.datasets import Dataset
from evalfleet_task.datasets.examples.cells import cells_of, id_of
from evalfleet_task.datasets.examples.example import Example
from evalfleet_task.datasets.files.selection import Selection
from evalfleet_task.datasets.files.unused_files import require_no_file_left_out
from evalfleet_task.scorers.perplexity import sizes_of
from evalfleet_task.templating.rows import refusal
from evalfleet_task.templating.templates import Template


def document_examples(dataset: Dataset, selection: Selection) -> list[Example]:
    def template(source: str | None, field: str) -> Template:
        made = Template(source or "", field, selection.first_file)
        if not made.names:
            problem = "it shows no column, so every row would get the same text; write one as {{ name }}"
            raise refusal(selection.first_file, field, problem)
        return made

    scored = template(dataset.prompt, "prompt")
    counted = scored if dataset.counted_text is None else template(dataset.counted_text, "countedText")
    selection.columns = {*selection.subset_columns, *scored.names, *counted.names}
    require_no_file_left_out(dataset, selection)
    examples = []
    for index, (row, subset, position) in enumerate(selection.rows()):
        helpers = {} if subset is None else {"subset": subset}
        example = Example(
            index, id_of(row, position), row.origin, subset=subset, cells=cells_of(row, whole=False)
        )
        example.prompt, example.inputs = scored.render(row, helpers), sizes_of(counted.render(row, helpers))
        examples.append(example)
    selection.require_all_subsets()
    selection.require_whole_benchmark()
    return examples
