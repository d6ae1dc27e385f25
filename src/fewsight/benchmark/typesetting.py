"""Captioned tables as plain text, Markdown or LaTeX."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

LONGEST_UNWRAPPED = 32  # characters in a LaTeX cell, each about half an em wide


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
        for table in tables:
            lines += [
                r"\begin{table}",
                r"\centering\setlength{\tabcolsep}{4pt}",
                rf"\caption{{{_latex_text(f'{table.title}. {caption}')}}}",
                r"\smallskip",
                rf"\resizebox{{\ifdim\width>\linewidth\linewidth\else\width\fi}}{{!}}{{{_tabular(table)}}}",
            ]
            if notes:
                lines.append(
                    rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {_latex_text(' '.join(notes))}}}"
                )
            lines.append(r"\end{table}")
    return "\n".join(lines)


def _tabular(table: Table) -> str:
    """Typeset the cells. Long names wrap and headings break at commas, to keep the table narrow."""

    def heading(text: str) -> str:
        lines = r"\\".join(map(_latex_text, text.split(", ")))
        return rf"\shortstack{{{lines}}}" if ", " in text else lines

    def cell(text: str) -> str:
        if len(text) <= LONGEST_UNWRAPPED:
            return _latex_text(text)
        wrapped = rf"\raggedright\hangindent1em {_latex_text(text)}\strut"
        return rf"\parbox[t]{{{LONGEST_UNWRAPPED // 2}em}}{{{wrapped}}}"

    header, *body = table.rows
    alignment = "l" * table.text_columns + "c" * (len(header) - table.text_columns)
    return "\n".join(
        [
            rf"\begin{{tabular}}{{{alignment}}}",
            *(r"\toprule", " & ".join(map(heading, header)) + r" \\", r"\midrule"),
            *(" & ".join(map(cell, row)) + r" \\" for row in body),
            *(r"\bottomrule", r"\end{tabular}"),
        ]
    )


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
