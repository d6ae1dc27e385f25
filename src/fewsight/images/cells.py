"""Keeping a spreadsheet from running the text in a CSV cell."""

import re

# Text that looks escaped already is escaped once more, so that the way back is never in doubt.
_FORMULA = re.compile(r"'*(?:[\t\r\n]|\s*[=+\-@])")


def escape_cell(text: str) -> str:
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(text: str) -> str:
    return text.removeprefix("'") if _FORMULA.match(text) else text
