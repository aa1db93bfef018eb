"""Users' own Python files: a dataset's program, or its scorer."""

from evalfleet_task.user_code.files import PythonFile, imports_in
from evalfleet_task.user_code.launch import (
    attach,
    attachment,
    file_of,
    load,
    pin,
    program_function,
    require_consent,
    root,
    store,
    use_launch,
    version,
)

__all__ = [
    "PythonFile",
    "attach",
    "attachment",
    "file_of",
    "imports_in",
    "load",
    "pin",
    "program_function",
    "require_consent",
    "root",
    "store",
    "use_launch",
    "version",
]
