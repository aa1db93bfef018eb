"""Static analysis of Python source."""

import ast
import threading
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
DEFINITIONS = (*FUNCTIONS, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)

_FILE = "<graded code>"
_EXITS = ("exit", "quit", "sys.exit", "os._exit")
# Python 3.11 keeps one count of the tree's depth for all threads.
_PARSING = threading.Lock()
# Keep warnings about a model's invalid escapes out of the task's log.
warnings.filterwarnings("ignore", module=_FILE)


def unix_lines(text: str) -> str:
    return text.replace("\r\n", "\n").replace("\r", "\n")


def parse(source: str) -> list[ast.stmt]:
    """Raises SyntaxError, also for what is too deeply nested or is not text."""
    try:
        with _PARSING:
            return ast.parse(source, _FILE).body
    except (ValueError, RecursionError, MemoryError) as error:
        raise SyntaxError(str(error)) from None


def outside_functions(nodes: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Walks the nodes. Definitions are yielded, but their contents are not."""
    waiting = list(nodes)
    while waiting:
        yield (node := waiting.pop())
        if not isinstance(node, (*DEFINITIONS, ast.Lambda)):
            waiting.extend(ast.iter_child_nodes(node))


def returns(statements: Iterable[ast.stmt]) -> bool:
    return any(
        isinstance(node, ast.Return | ast.Yield | ast.YieldFrom) for node in outside_functions(statements)
    )


def last_function(statements: Sequence[ast.stmt]) -> ast.FunctionDef | ast.AsyncFunctionDef | None:
    """The function or method that ends the statements, if any."""
    last = statements[-1] if statements else None
    if isinstance(last, ast.ClassDef):
        return last_function(last.body)
    return last if isinstance(last, FUNCTIONS) else None


def bound(statements: Iterable[ast.stmt]) -> set[str]:
    return _bound_by(outside_functions(statements))


def needed(statements: Iterable[ast.stmt]) -> set[str]:
    """The names that the statements read, except for functions' local names."""
    names: set[str] = set()
    for node in outside_functions(statements):
        inside = list(ast.walk(node)) if isinstance(node, (*DEFINITIONS, ast.Lambda)) else [node]
        read = {item.id for item in inside if isinstance(item, ast.Name) and isinstance(item.ctx, ast.Load)}
        shared = {name for item in inside if isinstance(item, ast.Global) for name in item.names}
        names |= (read - _bound_by(inside)) | shared
    return names


def spread(names: set[str], links: Sequence[tuple[set[str], set[str]]]) -> set[str]:
    """The transitive closure of `names`. A link adds its second set once any name of its first is reached."""
    reached, waiting = set(names), list(names)
    by_name = defaultdict(list)
    for first, second in links:
        for name in first:
            by_name[name].append(second)
    while waiting:
        for second in by_name.pop(waiting.pop(), ()):
            waiting += second - reached
            reached |= second
    return reached


def root_of(node: ast.AST) -> str | None:
    """The `a` of `a.b[0].c()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def changed(statement: ast.stmt) -> set[str]:
    """The names that a statement binds or mutates, such as the `a` of `a.b = 1`, `a[0] = 1` or `a.add(1)`."""
    names = bound([statement])
    for node in outside_functions([statement]):
        match node:
            case (
                ast.Attribute(ctx=ast.Store())
                | ast.Subscript(ctx=ast.Store())
                | ast.Expr(value=ast.Call(func=ast.Attribute()))
            ) if name := root_of(node.value):
                names.add(name)
    return names


def is_prose(statement: ast.stmt) -> bool:
    """Whether the statement is prose that happens to parse, such as `Done`, `Output: 3` or `[1, 2]`."""
    if isinstance(statement, ast.AnnAssign):
        return statement.value is None
    return isinstance(statement, ast.Expr) and not any(
        isinstance(node, ast.Call | ast.Yield | ast.YieldFrom) for node in ast.walk(statement)
    )


def is_stub(statement: ast.stmt) -> bool:
    return isinstance(statement, FUNCTIONS) and all(
        isinstance(item, ast.Pass | ast.Raise) or is_prose(item) for item in statement.body
    )


def problem_with_tests(tests: str) -> str | None:
    """Describes the problem with tests that every program would pass, or that none could."""
    try:
        statements = parse(tests)
    except SyntaxError as error:
        return f"the tests are not Python ({error.msg}, line {error.lineno}); give a program that asserts"
    run = list(outside_functions(statements))
    if returns(statements):
        return "the tests have `return` outside a function; correct them"
    if not any(isinstance(node, ast.Assert | ast.Call | ast.Raise) for node in run):
        return "the tests check nothing, so any code would pass; assert something, or call the test function"
    if all(isinstance(item, (*IMPORTS, ast.Expr)) for item in statements) and any(
        isinstance(item, ast.Expr) and isinstance(item.value, ast.Compare) for item in statements
    ):
        return "the tests compare without asserting, so wrong code would pass; write `assert` before it"
    if any(isinstance(node, ast.Call) and ast.unparse(node.func) in _EXITS for node in run):
        return "the tests exit, and only tests that reach their end pass; assert or raise in its place"
    return None


def _bound_by(nodes: Iterable[ast.AST]) -> set[str]:
    names = set()
    for node in nodes:
        if isinstance(node, DEFINITIONS):
            names.add(node.name)
        elif isinstance(node, ast.alias):
            names.add(node.asname or node.name.partition(".")[0])
        elif isinstance(node, ast.arg):
            names.add(node.arg)
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            names.add(node.id)
    return names
