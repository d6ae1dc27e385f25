"""Text in a CSV cell: valid UTF-8 that no spreadsheet runs, and that reads back as it was."""

import re

# Text that looks escaped already is escaped once more, so that the way back is never in doubt.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@])")
# Python holds each byte of a file name that is not UTF-8 as a surrogate. It is written as \udce9 or the like.
_CODE = r"u(d[89a-f][0-9a-f]{2}|005c)"
_UNWRITABLE = re.compile(rf"[\ud800-\udfff]|\\(?={_CODE})")
_ESCAPED = re.compile(rf"\\{_CODE}")


def escape_cell(text: str) -> str:
    text = _UNWRITABLE.sub(lambda match: f"\\u{ord(match[0]):04x}", text)
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(text: str) -> str:
    text = text.removeprefix("'") if _FORMULA.match(text) else text
    return _ESCAPED.sub(lambda match: chr(int(match[1], 16)), text)
