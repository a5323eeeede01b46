"""A summary in other markup than plain text."""

import copy
import csv
import html
import io
from collections.abc import Iterator

from statsmodels.iolib.summary import Summary
from statsmodels.iolib.table import SimpleTable

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "#$%&_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}"}
)


def as_text(cell: str) -> str:
    """Keep a spreadsheet from taking a name for a formula."""
    return f"'{cell}" if cell.lstrip(" ").startswith(tuple("=+-@\t\r\n")) else cell


class TextSummary(Summary):
    """A summary in which column names stay text, whatever characters they hold."""

    def _notes(self) -> list[str]:
        return (self.extra_txt or "").splitlines()

    def as_html(self) -> str:
        """Return the summary as a page shows it."""
        return f"<pre>{html.escape(self.as_text())}</pre>"

    def as_latex(self) -> str:
        """Return the summary as LaTeX, which needs the package booktabs."""
        tables = copy.deepcopy(self.tables)
        for table in tables:
            table.title = table.title and " ".join(table.title.split())  # it goes into a comment
            for cell in (cell for row in table for cell in row):
                cell.data = str(cell.data).translate(_LATEX)
        notes = " \\newline\n".join(line.translate(_LATEX) for line in self._notes())
        return "\n\n".join([*(table.as_latex_tabular(replacements={}) for table in tables), notes])

    def as_csv(self) -> str:
        """Return the summary as comma-separated values."""
        stream = io.StringIO()
        writer = csv.writer(stream, lineterminator="\n")
        for table in self.tables:
            writer.writerows(_rows(table))
        writer.writerows([[], *([as_text(line.strip())] for line in self._notes())])
        return stream.getvalue()


def _rows(table: SimpleTable) -> Iterator[list[str]]:
    def written(text: str) -> str:
        try:
            float(text)
        except ValueError:
            return as_text(text)
        return text

    if table.title:
        yield [as_text(table.title)]
    for row in table:
        yield [written(str(cell.data).strip()) for cell in row]
