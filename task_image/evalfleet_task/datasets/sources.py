"""A user's file as lines of text, whatever its encoding and line ends."""

import codecs
import io
import stat
from collections.abc import Generator
from dataclasses import dataclass
from pathlib import Path

from evalfleet_api.errors import InvalidInputError
from evalfleet_task.confinement import reachable
from evalfleet_task.datasets.rows import MAX_ROW_LENGTH, refusal

TOO_LONG = f"the row is longer than the limit of {MAX_ROW_LENGTH:,} characters"
_SAVE_AS_UTF8 = 'save the file as UTF-8 ("CSV UTF-8" in a spreadsheet)'

# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


@dataclass(frozen=True, slots=True)
class Source:
    # As the manifest spells it.
    name: str
    root: Path
    # The manifest field that names the file.
    field: str
    encoding: str | None = None
    sheet: str | None = None

    @property
    def path(self) -> Path:
        return reachable(self.root / self.name)

    def origin(self, line: int) -> str:
        return f"{self.name}, line {line}"

    def refusal(self, problem: object, line: int | None = None) -> InvalidInputError:
        return refusal(self.name if line is None else self.origin(line), self.field, problem)

    def require_file(self) -> None:
        try:
            mode = self.path.stat().st_mode
        except (FileNotFoundError, NotADirectoryError):
            raise self.refusal(f"there is no file at {self.path.absolute()}; correct the path") from None
        except OSError as error:
            raise self._unreadable(error) from None
        if not stat.S_ISREG(mode):
            kind = "a folder" if stat.S_ISDIR(mode) else "a pipe or a device"
            raise self.refusal(f"this is {kind}; name a file of rows")

    def lines(self) -> Generator[str, None, None]:
        """Lines with their ends, cut off just over the limit.

        Bad bytes come through as surrogates, and `check` refuses them. The decoder works ahead in
        blocks, so an error of its own would name no line, and could be about a row beyond `limit`.
        """
        try:
            binary = self.path.open("rb")
        except PermissionError as error:
            raise self._unreadable(error) from None
        with binary:
            encoding = _encoding_of(binary.read(4))
            binary.seek(0)
            errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
            with io.TextIOWrapper(binary, encoding, errors, newline="") as text:
                try:
                    if first := text.readline(MAX_ROW_LENGTH + 2):
                        yield first.lstrip("\ufeff")
                    while line := text.readline(MAX_ROW_LENGTH + 1):
                        yield line
                except UnicodeDecodeError:
                    raise self.refusal(f"the file is not valid {encoding.upper()}; {_SAVE_AS_UTF8}") from None

    def check(self, line: str, number: int) -> None:
        if len(line) > MAX_ROW_LENGTH:
            raise self.refusal(f"{TOO_LONG}; shorten it, and put each row on a line of its own", number)
        if "\0" in line:
            raise self.refusal(f"the line holds a NUL character; remove it, or {_SAVE_AS_UTF8}", number)
        if not is_unicode(line):
            raise self.refusal(f"the text is not valid UTF-8 or UTF-16; {_SAVE_AS_UTF8}", number)

    def _unreadable(self, error: OSError) -> InvalidInputError:
        return self.refusal(f"the file cannot be read ({error.strerror}); check its path and permissions")


def is_unicode(text: str) -> bool:
    if not text.isascii():
        try:
            text.encode()
        except UnicodeEncodeError:
            return False
    return True


def _encoding_of(start: bytes) -> str:
    for mark, encoding in _MARKS:
        if start.startswith(mark):
            return encoding
    # With no mark, UTF-16 shows in the zero half of each ASCII character.
    zeros = [byte == 0 for byte in start]
    if zeros == [False, True, False, True]:
        return "utf-16-le"
    return "utf-16-be" if zeros == [True, False, True, False] else "utf-8"
