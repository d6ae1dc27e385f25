"""Captioned tables as plain text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple


class Table(NamedTuple):
    title: str
    rows: list[list[str]]  # the first is the header
    text_columns: int = 1  # the others hold figures


class Section(NamedTuple):
    """Tables that share a caption, and the notes that follow them."""

    caption: str
    tables: Sequence[Table]
    notes: Sequence[str] = ()


def plain(sections: Sequence[Section]) -> str:
    def aligned(rows: list[list[str]]) -> list[str]:
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return ["   ".join(map(str.ljust, row, widths)).rstrip() for row in rows]

    paragraphs = []
    for caption, tables, notes in sections:
        paragraphs += [caption, *("\n".join([table.title, *aligned(table.rows)]) for table in tables)]
        paragraphs.append("\n".join(f"- {note}" for note in notes))
    return "\n\n".join(filter(None, paragraphs))


def markdown(sections: Sequence[Section]) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\|*`<>\[\]]", r"\\\g<0>", _on_one_line(text))

    paragraphs = []
    for caption, tables, notes in sections:
        paragraphs.append(escaped(caption))
        for title, (header, *rows), _ in tables:
            ruled = [header, ["---"] * len(header), *rows]
            paragraphs.append(f"**{escaped(title)}**")
            paragraphs.append("\n".join(f"| {' | '.join(map(escaped, row))} |" for row in ruled))
        paragraphs.append("\n".join(f"- {escaped(note)}" for note in notes))
    return "\n\n".join(filter(None, paragraphs))


def latex(sections: Sequence[Section]) -> str:
    """Give each table a float of its own, no wider than the text. It needs booktabs and graphicx."""
    lines = []
    for caption, tables, notes in sections:
        for title, rows, text_columns in tables:
            header, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
            lines += [
                r"\begin{table}",
                r"\centering",
                rf"\caption{{{_latex_text(f'{title}. {caption}')}}}",
                r"\smallskip",
                r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{\begin{tabular}"
                f"{{{'l' * text_columns}{'c' * (len(rows[0]) - text_columns)}}}",
                *(r"\toprule", header, r"\midrule", *body, r"\bottomrule"),
                r"\end{tabular}}",
            ]
            if notes:
                lines.append(
                    rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex_text(' '.join(notes))}}}"
                )
            lines.append(r"\end{table}")
    return "\n".join(lines)


_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"${character}$" for character in "<>|"}
    | {character: f"{{{character}}}" for character in "[]*"}  # after a row's end they would be its arguments
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"±": r"$\pm$", "†": r"$^\dagger$", "“": "``", "”": "''"}
)


def _latex_text(text: str) -> str:
    return re.sub(r"^-(?=\d)", "$-$", _on_one_line(text).translate(_LATEX_ESCAPES))


def _on_one_line(text: str) -> str:
    return " ".join(text.split())


STYLES: dict[str, Callable[[Sequence[Section]], str]] = {"table": plain, "markdown": markdown, "latex": latex}
