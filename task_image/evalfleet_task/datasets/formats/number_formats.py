"""The text that a spreadsheet shows for a number or a date. openpyxl gives only the value and its format."""

import math
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction

from evalfleet_api.text import quote
from evalfleet_task.templating.rows import CellError

# A spreadsheet keeps only this many digits, so further ones are noise or were lost on typing.
_DIGITS = 15
# The tolerance for floating-point error, as when 100.1 - 100 gives 0.0999999999999943.
_NOISE = 1e-11
_ROUNDING = Context(prec=400, rounding=ROUND_HALF_UP)
_AS_TEXT = "format the column as Text, and type the value again"

_SECTION = re.compile(r'((?:"[^"]*"|\\.|\[[^]]*]|[^;])*);')
_COLOUR = re.compile(r"\[(?:black|blue|cyan|green|magenta|red|white|yellow|color ?\d+)]", re.IGNORECASE)
# Quoted or escaped text, padding, a currency with its locale, or a sign that stands for itself.
_LITERAL = re.compile(r'"([^"]*)"|\\(.)|[_*].|\[\$([^]-]*)[^]]*]|([-+$():/ ]|[^\x00-\x7f])')
_NUMBER_TOKEN = re.compile(
    r"(?P<fraction>(?P<mixed>[#0]\\? )?\?+/(?P<below>\?+|[1-9]\d*))"
    r"|(?P<digits>(?=\.?[#0?])(?P<whole>[#0?,]*[#0?])?(?:\.(?P<places>[#0?]*))?(?:E\+(?P<power>0+))?)"
    r"|(?P<general>General|@)|%",
    re.IGNORECASE,
)
_DATE_TOKEN = re.compile(r"AM/PM|y+|m+|d+|h+|s+(?:\.0+)?|[.,T]", re.IGNORECASE)
# A spreadsheet shows these formats according to the viewer's system locale.
_BY_SYSTEM = re.compile(r"mm-dd-yy$|m/d/yy h:mm$|\[\$-(?:F800|F400|x-sys)", re.IGNORECASE)
_NOT_ENGLISH = re.compile(r"\[\$-(?![0-9A-F]*09]|en)", re.IGNORECASE)

# Text that stands for itself, or a placeholder.
_Token = str | re.Match[str]


def shown(value: object, number_format: str) -> str:
    """Raises CellError rather than guess."""
    match value:
        case bool():
            return "TRUE" if value else "FALSE"
        case int() | float():
            return _number(value, number_format)
        case timedelta():
            return _duration(value, number_format)
        case date() | time():
            return _moment(value, number_format)
    return str(value)


def _unknown(number_format: str) -> CellError:
    return CellError(f"its number format {quote(number_format)} is not understood; {_AS_TEXT}")


def _sections(number_format: str) -> list[str]:
    return _SECTION.findall(_COLOUR.sub("", number_format) + ";")


def _tokens(section: str, placeholder: re.Pattern[str], number_format: str) -> list[_Token]:
    tokens: list[_Token] = []
    position = 0
    while position < len(section):
        if found := placeholder.match(section, position):
            tokens.append(found)
        elif found := _LITERAL.match(section, position):
            tokens.append("".join(filter(None, found.groups())))
        else:
            raise _unknown(number_format)
        position = found.end()
    return tokens


def _number(value: float, number_format: str) -> str:
    if not abs(value) < 10**_DIGITS and "E+" not in number_format.upper():
        raise CellError(f"a spreadsheet keeps only {_DIGITS} digits of a number; {_AS_TEXT}")
    sections = _sections(number_format)
    # Further sections are for negative numbers, and for zero.
    index = 1 if value < 0 and len(sections) > 1 else 2 if value == 0 and len(sections) > 2 else 0
    tokens = _tokens(sections[index], _NUMBER_TOKEN, number_format)
    places = [token for token in tokens if not isinstance(token, str)]
    percents = sum(token[0] == "%" for token in places)
    if len(places) - percents > 1:
        raise _unknown(number_format)
    size = Decimal(f"{abs(value):.{_DIGITS}g}") * 100**percents
    text = "".join(token if isinstance(token, str) else _placed(size, token) for token in tokens).strip()
    if not text:
        raise CellError(f"its number format {quote(number_format)} hides the value; {_AS_TEXT}")
    # This format marks a negative number only by its colour.
    if index == 1 and text == _number(-value, number_format):
        raise CellError(f"its number format {quote(number_format)} hides the minus sign; {_AS_TEXT}")
    for token in places:
        if token[0] != "%" and not math.isclose(
            _value_of(_placed(size, token)),
            size,
            rel_tol=_NOISE,
            abs_tol=0 if token["power"] else _NOISE / 1000,
        ):
            held = f"{Decimal(f'{value:.{_DIGITS}g}').normalize():f}"
            remedy = "type or ROUND it to the one that is meant, or show all its digits"
            raise CellError(f"it holds {held}, but its format rounds that to {text}; {remedy}")
    return f"-{text}" if value < 0 and index == 0 and re.search("[1-9]", text) else text


def _value_of(placed: str) -> float:
    """Parses digits such as 1,200.5, 1.2E+03 or 2 3/4."""
    parts = [part.partition("/") for part in placed.replace(",", "").split()]
    return sum(float(above) / float(below or 1) for above, _, below in parts)


def _placed(size: Decimal, token: re.Match[str]) -> str:
    if token["general"]:
        return f"{size.normalize():f}"
    if token["fraction"]:
        return _fraction(Fraction(size), token["below"], is_mixed=bool(token["mixed"]))
    if not token["digits"]:
        return token[0]
    whole, places = token["whole"] or "", token["places"] or ""
    suffix = ""
    if token["power"]:
        if len(whole) != 1:
            raise _unknown(token.string)
        size = Context(prec=len(places) + 1, rounding=ROUND_HALF_UP).plus(size)
        power = size.adjusted() if size else 0
        size, suffix = size.scaleb(-power), f"E{power:+0{len(token['power']) + 1}}"
    left, _, right = f"{_ROUNDING.quantize(size, Decimal(10) ** -len(places)):f}".partition(".")
    left = left.lstrip("0").zfill(whole.count("0"))
    if "," in whole:
        left = re.sub(r"(?<=\d)(?=(\d{3})+$)", ",", left)
    right = right.rstrip("0").ljust(places.rfind("0") + 1, "0")
    return left + (f".{right}" if right else "") + suffix


def _fraction(size: Fraction, below: str, *, is_mixed: bool) -> str:
    denominator = int(below) if below.isdigit() else size.limit_denominator(10 ** len(below) - 1).denominator
    numerator = int(size * denominator + Fraction(1, 2))
    whole, rest = divmod(numerator, denominator) if is_mixed else (0, numerator)
    return f"{whole or ''} {f'{rest}/{denominator}' if rest else ''}".strip() or "0"


def _duration(value: timedelta, number_format: str) -> str:
    minutes, seconds = divmod(round(value.total_seconds()), 60)
    found = re.fullmatch(r"\[(hh?)]:mm(:ss)?", _sections(number_format)[0].lower())
    if not found or minutes < 0:
        raise _unknown(number_format)
    return f"{minutes // 60:0{len(found[1])}}:{minutes % 60:02}" + (f":{seconds:02}" if found[2] else "")


def _moment(value: date | time, number_format: str) -> str:
    if _BY_SYSTEM.match(number_format) or number_format == "General":
        return str(value).removesuffix(" 00:00:00")
    tokens = _tokens(_sections(number_format)[0], _DATE_TOKEN, number_format)
    codes = [token[0].lower() for token in tokens if not isinstance(token, str) and token[0] not in ".,T"]
    if isinstance(value, time):
        moment = datetime.combine(date.min, value)
    else:
        moment = value if isinstance(value, datetime) else datetime.combine(value, time())
    parts = []
    for index, code in enumerate(codes):
        before, after = codes[index - 1] if index else "", "".join(codes[index + 1 : index + 2])
        is_minutes = code in ("m", "mm") and (before.startswith("h") or after.startswith("s"))
        part = _part(moment, code, is_minutes=is_minutes, has_halves="am/pm" in codes)
        lacks_day = isinstance(value, time) and code[0] in "ymd" and not is_minutes
        if part is None or lacks_day or (part.isalpha() and _NOT_ENGLISH.search(number_format)):
            raise _unknown(number_format)
        parts.append(part)
    return "".join(
        token if isinstance(token, str) else token[0] if token[0] in ".,T" else parts.pop(0)
        for token in tokens
    ).strip()


def _part(moment: datetime, code: str, *, is_minutes: bool, has_halves: bool) -> str | None:
    names = {"yy": "%y", "yyyy": "%Y", "mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A", "am/pm": "%p"}
    if code in names:
        return moment.strftime(names[code])
    code, _, places = code.partition(".")
    numbers = {
        "m": moment.minute if is_minutes else moment.month,
        "d": moment.day,
        "h": (moment.hour + 11) % 12 + 1 if has_halves else moment.hour,
        "s": moment.second,
    }
    if code[0] not in numbers or len(code) > 2:
        return None
    fraction = f".{moment.microsecond:06}"[: len(places) + 1] if places else ""
    return f"{numbers[code[0]]:0{len(code)}}{fraction}"
