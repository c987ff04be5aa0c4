"""Undoing what happens to text on its way into a bug report.

A Paste is one long line with single spaces, so wrapped, joined and indented text all read alike. It remembers where
each piece came from.
"""

import copy
import re
import string
import unicodedata
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

from cudamend.model.addresses import hidden
from cudamend.model.stack import Basis, Origin
from cudamend.sources.log import columns, escapes, listings, prefixes, repeated
from cudamend.sources.log.rows import Row, Writer

Span = tuple[int, int]

_ESCAPES = re.compile(
    r"(?:[\x1b\u241b\ufffd]|\^\[|\\(?:u001b|x1b|033))\[[0-9;?]{0,40}[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)?"
)
_INVISIBLE = re.compile(
    r"[\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u061c\u200b-\u200f\u202a-\u202e\u2060-\u2069\ud800-\udfff\ufeff]"
)
_TYPOGRAPHY = {
    "\u2018": "'",
    "\u2019": "'",
    "\u201c": '"',
    "\u201d": '"',
    "\u2013": "-",
    "\u2014": "-",
    "`": " ",
    "**": " ",
    "&gt;": ">",
    "&lt;": "<",
    "&quot;": '"',
    "&#39;": "'",
    "&#x27;": "'",
    "&amp;": "&",
    "&nbsp;": " ",
}
# These cannot be mistaken for content, so they go wherever joining the lines left them.
_PREFIX_ANYWHERE = (
    r">{1,9}(?= |$)|\[(?:rank|default) ?\d+\]:?|\[\d+,\d+\]<std(?:out|err)>:|\([\w -]{1,40} pid=\d+[^)]{0,40}\)"
    r"|#\d+ \d+\.\d+(?= |$)|[a-z][\w.-]{0,60}[-_]\d+ {1,20}\|(?= |$)|\[pod/[\w./-]{1,200}\]"
)
_PREFIX_AT_START = r">{1,9}|E(?= {3})|\[\d+\]:?(?= )|[a-z][\w.-]{0,60} {1,20}\|(?= )"
_PREFIX_AT_START += r"|\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d(?= std))(?: std(?:out|err) [FP](?= |$))?"
_LEADING_PREFIXES = re.compile(rf"(?: {{0,8}}(?:{_PREFIX_ANYWHERE}|{_PREFIX_AT_START}) ?){{1,6}}")
# Slurm's task number looks like the rest of a wrapped "libcublas.so.11: cannot open", so most lines must have it.
_TASK_NUMBER = re.compile(r"^ {0,3}(\d{1,4}):(?: |$)", re.MULTILINE)
_INNER_PREFIX = re.compile(rf"(?<= )(?:{_PREFIX_ANYWHERE})")
_NEW_RECORD = re.compile(
    r"\s*$|\d{4}-\d\d-\d\d |[IWEF]\d{4} |  File \"|Traceback |\+[-=]{3}|\|[ =-]|\[[\d ]|[A-Z]\w+Error: |[A-Z]{4,7}:\w"
)
# Editors take "libcudnn.so" for a web address, and VS Code makes links of a traceback's paths and line numbers.
_AUTOMATIC_LINK = re.compile(
    r"\[([^][ ]{1,200})\]\(http://[^() ]{1,200}\)"
    r"|\[([^][]{1,300})\]\((?:vscode-|file:|https://(?:file\+|vscode-remote\+)[^/]{0,200}vscode-)[^() ]{1,600}\)"
    r"|<a href='(?:vscode-|file:)[^' ]{1,600}'>([^<]{1,300})</a>"
)
_CONSOLE_WIDTHS = (79, 80, 99, 100, 119, 120, 132)
_LOG_HEADER = re.compile(r".{0,220}?\.(?:cc|cpp|h|py):\d+\] ")
_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)
_QUOTE_LENGTH = 240


def without_escapes(text: str) -> str:
    """Return the text without a terminal's codes for colour and movement."""
    return _ESCAPES.sub("", text)


class Excerpt(NamedTuple):
    source: str
    first_line: int
    text: str


class Paste:
    def __init__(self, excerpts: Iterable[Excerpt]) -> None:
        self._starts: list[int] = []
        self._rows: list[Row] = []
        lines: list[str] = []
        offset = 0
        rows = repeated.without_prefixes([row for excerpt in excerpts for row in _rows(excerpt)])
        rows = columns.rejoined([_without_known_prefix(row) if row.prefix else row for row in rows])
        for row in _unwrapped(_with_answers(listings.without_context(rows))):
            if line := hidden(" ".join(_plain(row.text).split())):
                self._starts.append(offset)
                self._rows.append(row)
                lines.append(line)
                offset += len(line) + 1
        self._starts = self._starts or [0]
        self.text = " ".join(lines)

    @cached_property
    def lower(self) -> str:
        """Same offsets as `text`, which str.lower() does not promise."""
        lowered = self.text.lower()
        return lowered if len(lowered) == len(self.text) else self.text.translate(_LOWER)

    def find(self, pattern: str, needs: str | tuple[str, ...] = "") -> Iterator[re.Match[str]]:
        """Matches in the lower-cased text. `needs` names literals, one of which every match holds: compiling costs."""
        if any(word in self.lower for word in ((needs,) if isinstance(needs, str) else needs)):
            yield from re.finditer(pattern, self.lower)

    def first(self, pattern: str, needs: str | tuple[str, ...] = "") -> re.Match[str] | None:
        return next(self.find(pattern, needs), None)

    def as_written(self, match: re.Match[str], group: int | str = 0) -> str:
        return self.text[match.start(group) : match.end(group)] if match[group] else ""

    def before(self, offset: int, length: int) -> str:
        return self.lower[max(0, offset - length) : offset]

    def line_span(self, offset: int) -> Span:
        index = bisect_right(self._starts, offset)
        return self._starts[index - 1], self._starts[index] - 1 if index < len(self._starts) else len(self.text)

    def whole_line(self, offset: int) -> str:
        """Return the line at this offset as it was written, with the prefix that was taken off it."""
        row = self._rows[bisect_right(self._starts, offset) - 1]
        return row.prefix + row.text

    def numbered_lines(self) -> list[tuple[int, str]]:
        """Return each line that is not empty, without its prefix, after its number in the file."""
        return [(row.number, row.text) for row in self._rows]

    def is_indented_sequel(self, offset: int) -> bool:
        """Whether the line at this offset is indented, and follows the one before with no blank line between."""
        index = bisect_right(self._starts, offset) - 1
        row = self._rows[index]
        return index > 0 and row.text.startswith("  ") and row.number == self._rows[index - 1].number + 1

    def origin(self, span: Span, basis: Basis = "observed") -> Origin:
        """Quote the lines around a span, without the logger's header, and only the span's part of a long line."""
        start, end = span
        row = self._rows[bisect_right(self._starts, start) - 1]
        first, last = self.line_span(start)[0], self.line_span(max(start, end - 1))[1]
        if header := _LOG_HEADER.match(self.text, first, start):
            first = header.end()
        if end - first > _QUOTE_LENGTH * 2 // 3:
            first = start
        quote = self.text[first : min(last, first + _QUOTE_LENGTH)].strip()
        quote += "..." if last > first + _QUOTE_LENGTH else ""
        task = int(row.task) if row.task and self._tasks_are_ranks else None
        mpi = "<std" in row.prefix and self._one_rank_per_task
        rank, host, time = prefixes.read(row.prefix, row.text, task, mpi)
        rank = row.writer[0] if rank is None else rank
        return Origin(row.source, row.number, quote, basis, rank, host or row.writer[1], time or row.writer[2])

    @cached_property
    def _one_rank_per_task(self) -> bool:
        return not prefixes.has_own_launcher("\n".join(row.prefix + row.text for row in self._rows).lower())

    @cached_property
    def _tasks_are_ranks(self) -> bool:
        return self._one_rank_per_task and prefixes.are_tasks([(row.task, row.text) for row in self._rows if row.task])

    def keeping(self, spans: Iterable[Span]) -> "Paste":
        """The same Paste with all else blanked out."""
        pieces, done = [], 0
        for start, end in spans:
            pieces += ["\n" * (start - done), self.text[start:end]]
            done = end
        kept = copy.copy(self)
        kept.text = "".join(pieces).ljust(len(self.text), "\n")
        vars(kept).pop("lower", None)
        return kept


def _with_answers(rows: list[Row]) -> list[Row]:
    lines = (row.prefix + row.text for row in rows)
    if not any(sign in line for line in lines for sign in ("print(", ">>>", "In [", "echo ")):
        return rows
    from cudamend.sources.log import printed_answers

    return printed_answers.with_labels(rows)


def _rows(excerpt: Excerpt) -> Iterator[Row]:
    text = visible(excerpt.text)
    numbered = len(_TASK_NUMBER.findall(text)) * 2 > text.count("\n")
    for number, line, writer in _lines(text, excerpt.first_line):
        task = ""
        if numbered and (label := _TASK_NUMBER.match(line)):
            task, line = label[1], line[label.end() :]
        pieces = escapes.unescaped(line)
        # A progress bar redraws itself after a carriage return, and errors land among the drawings.
        for drawing in (line if pieces == [line] else visible("\r".join(pieces))).rstrip("\r").split("\r"):
            yield _without_known_prefix(Row(excerpt.source, number, drawing, len(drawing), "", task, writer))


def _lines(text: str, first: int) -> Iterator[tuple[int, str, Writer]]:
    lines = text.split("\n")
    if '{"' not in text and '": "' not in text and '" : "' not in text:
        return ((number, line, (None, None, None)) for number, line in enumerate(lines, first))
    from cudamend.sources.log import records

    lines = lines if len(lines) > 1 else text.split("\r")
    return ((number, visible(line), writer) for number, line, writer in records.decoded(lines, first))


def visible(text: str) -> str:
    """Return the text without colours and control characters."""
    return _INVISIBLE.sub("", _ESCAPES.sub("", text))


def _without_known_prefix(row: Row) -> Row:
    """These count even on a single line."""
    return row.without(found.end()) if (found := _LEADING_PREFIXES.match(row.text)) else row


def _plain(line: str) -> str:
    if re.fullmatch(r"\s*(?:```|~~~) ?[\w-]{0,12}\s*", line[:40]) and len(line) <= 40:
        return ""
    line = unicodedata.normalize("NFKC", line)
    if "](" in line or "</a>" in line:
        line = _AUTOMATIC_LINK.sub(r"\1\2\3", line)
    for fancy, plain in _TYPOGRAPHY.items():
        line = line.replace(fancy, plain)
    return _INNER_PREFIX.sub("", line) if any(sign in line for sign in ">[(#|") else line


def _unwrapped(rows: list[Row]) -> Iterator[Row]:
    """Rejoin the lines that a console broke at its right edge, in the middle of a word."""
    widths = _wrap_widths(rows)
    pieces: list[Row] = []
    for row in rows:
        if pieces and (pieces[-1].width not in widths or _NEW_RECORD.match(row.text)):
            yield _joined(*pieces)
            pieces = []
        pieces.append(row)
    if pieces:
        yield _joined(*pieces)


def _joined(first: Row, *rest: Row) -> Row:
    """Join the pieces of a line. It loses its prefix if they have different ones."""
    if not rest:
        return first
    mixed = any((row.prefix, row.task) not in (("", ""), (first.prefix, first.task)) for row in rest)
    whole = first._replace(text="".join(row.text for row in (first, *rest)))
    return whole._replace(prefix="", task="") if mixed else whole


def _wrap_widths(rows: list[Row]) -> set[int]:
    """Widths that too many lines share for chance, or that a console has and no line exceeds."""
    full = {row[:4]: row for row in rows if row.width >= 60}.values()  # whatever their prefixes
    if not full or _wrapped_between_words(rows):
        return set()
    # A message that repeats has one width too, but it ends alike each time.
    counts = Counter(width for width, _ in {(row.width, row.text[-20:]) for row in full})
    widest = max(counts)
    widths = {width for width in _CONSOLE_WIDTHS if counts[width] >= max(3, len(full) // 5)}
    if widest in _CONSOLE_WIDTHS or (counts[widest] >= 2 and widest <= 250):
        widths.add(widest)
    return widths


def _wrapped_between_words(rows: list[Row]) -> bool:
    """A mail program or an editor leaves a ragged edge: most long lines stop just short of the widest."""
    widest = max(row.width for row in rows)
    short = sum(widest - 12 <= row.width < widest - 1 for row in rows)
    return widest <= 132 and short > max(2, sum(row.width == widest for row in rows))
