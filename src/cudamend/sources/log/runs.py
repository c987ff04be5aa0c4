"""The runs in a file to which several were appended, such as nohup.out.

A run is known to have ended where Python prints an uncaught exception. The next one has begun where the lines with
which the file opens come again.
"""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from cudamend.model.stack import AppendedRun, Origin
from cudamend.sources.log.paste import Excerpt

_HEADING = "Traceback (most recent call last)"
# A worker that is spawned starts in <string>, and the traceback of a caught exception in the function that caught it.
_OUTERMOST_FRAME = r'File "(?!<string>)[^"]{1,400}", line \d+, in (?:<module>|_run_module_as_main)'
_OPENING_LINES = 8
_LINE_READ = 200


def last_runs(excerpts: list[Excerpt]) -> Iterator[tuple[list[Excerpt], AppendedRun]]:
    """Yield the file with only its last run, and then with only the run before it. One run alone yields nothing."""
    lines = [(number, line) for one in excerpts for number, line in enumerate(one.text.split("\n"), one.first_line)]
    if len(starts := _starts(lines)) < 2:
        return
    # What stands above the first run, such as a table from nvidia-smi, holds for all of them.
    heading = _between(excerpts, 0, starts[0])
    before, last = (Origin(excerpts[0].source, start, "") for start in starts[-2:])
    yield [*heading, *_between(excerpts, starts[-1], lines[-1][0] + 1)], AppendedRun(last)
    yield [*heading, *_between(excerpts, starts[-2], starts[-1])], AppendedRun(before, last)


def _starts(lines: list[tuple[int, str]]) -> list[int]:
    """Return the number of the line with which each run starts."""
    pairs = enumerate(pairwise(line for _, line in lines))
    ends = [index for index, (line, below) in pairs if _HEADING in line and re.search(_OUTERMOST_FRAME, below)]
    if not ends:
        return []
    shapes = [_shape(line) for _, line in lines]
    # What each rank or each step prints comes again within one run.
    opening = [shape for shape, count in Counter(shapes[: ends[0]]).items() if shape and count == 1][:_OPENING_LINES]
    starts = set()
    for end, next_end in pairwise([*ends, len(lines)]):
        again = [index for index in range(end, next_end) if shapes[index] in opening]
        if len({shapes[index] for index in again}) * 2 > len(opening):
            starts.add(again[0])
    first = {min(shapes.index(shapes[start]) for start in starts)} if starts else set()
    return [lines[index][0] for index in sorted(first | starts)]


def _shape(line: str) -> str:
    """Return the line's words, without its times and other numbers. A line with hardly any has no shape."""
    words = re.findall(r"[^\W\d_]{2,}", line[:_LINE_READ])
    return " ".join(words) if len(words) > 1 else ""


def _between(excerpts: list[Excerpt], start: int, end: int) -> list[Excerpt]:
    """Return the lines from number `start` up to `end`."""
    parts = (
        Excerpt(source, max(first, start), "\n".join(text.split("\n")[max(0, start - first) : max(0, end - first)]))
        for source, first, text in excerpts
    )
    return [part for part in parts if part.text]
