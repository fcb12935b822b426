"""How a result shows itself: as text at a prompt, and as HTML in a notebook."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

MAX_ROWS, MAX_COLUMNS = 40, 16

Overview = tuple[Sequence[str], Mapping[str, Sequence[Any]]]  # sentences, and a table's columns


class Displayed(ABC):
    @abstractmethod
    def _overview(self) -> Overview: ...

    def __repr__(self) -> str:
        sentences, rows = self._cells()
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines = ("  ".join(map(str.rjust, row, widths)) for row in rows)
        return "\n".join([*sentences, *lines])

    def _repr_html_(self) -> str:
        sentences, (head, *rows) = self._cells()
        lines = [_tagged("th", head), *(_tagged("td", row) for row in rows)]
        return f"{_tagged('p', sentences)}<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"

    def _cells(self) -> tuple[list[str], list[Sequence[str]]]:
        sentences, table = self._overview()
        names, length = list(table)[:MAX_COLUMNS], len(next(iter(table.values())))
        rows = zip(*(map(_text, table[name][:MAX_ROWS]) for name in names), strict=True)
        is_cut = length > MAX_ROWS or len(table) > MAX_COLUMNS
        cut = [f"The start of {length:,} rows and {len(table):,} columns:"] * is_cut
        return [*sentences, *cut], [names, *rows]


def _text(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:,.0f}" if 1000 <= abs(value) < 1e9 else f"{value:.3g}"
    return "-" if value is None else str(value)


def _tagged(tag: str, texts: Sequence[str]) -> str:
    return "".join(f"<{tag}>{escape(text)}</{tag}>" for text in texts)
