"""The columns that a program reads. As a template's do, they tell a table's header from a title above it."""

import ast


def columns_read_in(tree: ast.AST) -> set[str]:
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
