"""Results as tables and sentences, which a terminal shows as text and a notebook as HTML."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from html import escape


@dataclass(frozen=True)
class Table:
    """A cell is shown as `str` gives it, and is never markup."""

    headings: Sequence[object]
    rows: Sequence[Sequence[object]]
    labels: int = 1
    """How many columns name a row. They are aligned left, and the others right."""
    markdown: bool = False
    """Whether the text is in Markdown, for pasting into a document."""


Block = Table | str


def print_blocks(blocks: Iterable[Block]) -> None:
    for block in blocks:
        if isinstance(block, Table):
            print_table(block)
        else:
            print(block)


def print_table(table: Table) -> None:
    import rich.box
    import rich.console
    import rich.table

    # The width is fixed, so that a narrow terminal never cuts a number short.
    console = rich.console.Console(markup=False, emoji=False, highlight=False, width=400)

    def text(cell: object) -> str:
        # A file's name must not steer the terminal.
        printable = "".join(each if each.isprintable() else "?" for each in str(cell))
        printable = printable.encode(console.encoding, "replace").decode(console.encoding)
        return re.sub(r"[\\|<\[*`]", r"\\\g<0>", printable) if table.markdown else printable

    box = rich.box.MARKDOWN if table.markdown else rich.box.SIMPLE_HEAD
    drawn = rich.table.Table(box=box, show_edge=table.markdown, pad_edge=table.markdown)
    for column, heading in enumerate(table.headings):
        drawn.add_column(text(heading), justify="left" if column < table.labels else "right")
    for row in table.rows:
        drawn.add_row(*map(text, row))
    console.print(drawn)
    # Markdown's edges are blank lines already.
    if not table.markdown:
        console.print()


def as_html(blocks: Iterable[Block]) -> str:
    return "\n".join(
        _table_as_html(block) if isinstance(block, Table) else f"<p>{_html_text(block)}</p>"
        for block in blocks
    )


def _table_as_html(table: Table) -> str:
    def row(cells: Sequence[object], tag: str) -> str:
        sides = ["left" if column < table.labels else "right" for column in range(len(cells))]
        shown = (
            f'<{tag} style="text-align: {side}">{_html_text(cell)}</{tag}>'
            for cell, side in zip(cells, sides, strict=True)
        )
        return f"<tr>{''.join(shown)}</tr>"

    body = "\n".join(row(cells, "td") for cells in table.rows)
    return f"<table>\n<thead>{row(table.headings, 'th')}</thead>\n<tbody>\n{body}\n</tbody>\n</table>"


def _html_text(value: object) -> str:
    """A notebook would typeset what stands between two dollar signs, unless an element divides them."""
    return escape(str(value)).strip().replace("\n", "<br>").replace("$", "<span>$</span>")
