"""The rows of a dataset that has a program. They have no templates, so an example is only its cells."""

import ast

from evalfleet_api.datasets import Dataset
from evalfleet_task import user_code
from evalfleet_task.datasets.examples.cells import cells_of, id_of
from evalfleet_task.datasets.examples.example import Example
from evalfleet_task.datasets.files.selection import Selection
from evalfleet_task.datasets.files.unused_files import require_no_file_left_out
from evalfleet_task.datasets.formats.column_names import QUESTION_NAMES


def program_examples(dataset: Dataset, selection: Selection) -> list[Example]:
    # A fault in the program's file is reported before any in the rows.
    user_code.program_function(dataset)
    file, _ = user_code.load(dataset)
    selection.columns = {*selection.subset_columns, *(_columns_read_in(file.tree) or QUESTION_NAMES)}
    require_no_file_left_out(dataset, selection)
    examples = [
        Example(index, id_of(row, position), row.origin, subset=subset, cells=cells_of(row, whole=True))
        for index, (row, subset, position) in enumerate(selection.rows())
    ]
    selection.require_all_subsets()
    return examples


def _columns_read_in(tree: ast.AST) -> set[str]:
    """Each `name` in `row["name"]` or `row.get("name")`, where `row` is a function's first parameter."""
    nodes = list(ast.walk(tree))
    rows = {node.args[0].arg for node in nodes if isinstance(node, ast.arguments) and node.args}
    names = set()
    for node in nodes:
        match node:
            case ast.Subscript(ast.Name(row), ast.Constant(str(name))) | ast.Call(
                ast.Attribute(ast.Name(row), "get"), [ast.Constant(str(name)), *_]
            ) if row in rows:
                names.add(name)
    return names
