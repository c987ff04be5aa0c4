"""The runs in a file to which several were appended, such as nohup.out.

A run is known to have ended where Python prints an uncaught exception. The next one has begun where the lines with
which the file opens come again, or where a script gets past an import that had failed.
"""

import re
import sys
from collections import Counter
from collections.abc import Iterator
from itertools import islice, pairwise

from cudamend.model.stack import Origin
from cudamend.sources.log.paste import Excerpt, Paste

_HEADING = "Traceback (most recent call last)"
# The traceback of a spawned worker starts in <string>, that of a prompt in <stdin>, and a caught one in a function.
_OUTERMOST_FRAME = r'File "(?!<string>|<stdin>)[^"]{1,400}", line \d+, in (?:<module>|_run_module_as_main)'
_SEVERAL_PROCESSES = r"\brank|_rank|distributed|nccl|srun|\bmpi|horovod|subprocess|multiprocess"
_STOPS_EVERY_TIME = r"\s*(?:Import|ModuleNotFound|Syntax|Indentation|Name)Error: "
_EXCEPTION = r"[\w.]{0,200}(?:Error|Exception): "
_OPENING_LINES = 16
_LINES_COMPARED = 4  # only the first of those, since a run may fail before it has printed them all
_WORDS_COMPARED = 5
_LINE_READ, _FRAME_READ, _START_READ = 200, 600, 2000  # characters


def latest_first(excerpts: list[Excerpt], paste: Paste) -> Iterator[tuple[list[Excerpt], Origin]]:
    """Yield the text of each run and the place where it starts. A file with one run yields nothing."""
    if _HEADING.lower() not in paste.lower:
        return
    # A notebook has many sources, and a person's report may show several attempts.
    if any(one.source != excerpts[0].source or "```" in one.text[:_START_READ] for one in excerpts):
        return
    lines = paste.numbered_lines()
    if len(starts := _starts(lines)) < 2:
        return
    # What stands above the first run, such as a table from nvidia-smi, holds for all of them.
    heading = _between(excerpts, 0, starts[0])
    for start, end in reversed(list(pairwise([*starts, sys.maxsize]))):
        yield [*heading, *_between(excerpts, start, end)], Origin(excerpts[0].source, start, "")


def _starts(lines: list[tuple[int, str]]) -> list[int]:
    """Return the number of the line with which each run starts."""
    texts = [line for _, line in lines]
    ends = [index for index, line in enumerate(texts) if _HEADING in line and _is_uncaught(texts, index)]
    if not ends:
        return []
    shapes = list(map(_shape, texts))
    # What each rank or each step prints comes again within one run.
    first_frame = next(index for index, line in enumerate(texts) if _HEADING in line or 'File "' in line)
    counts = Counter(filter(None, shapes[: ends[0]]))
    first_lines = islice(filter(None, shapes[:first_frame]), _OPENING_LINES)
    opening = [shape for shape in first_lines if counts[shape] == 1][:_LINES_COMPARED]
    starts, scripts = set(), {""}
    for end, next_end in pairwise([*ends, len(lines)]):
        scripts.add(_script(texts, end))
        again = [index for index in range(end, next_end) if shapes[index] in opening]
        if again and re.match(_EXCEPTION, texts[again[0]]):  # it repeats a warning with which the file opens
            continue
        # Another script is the next step of one job, and may fail only because this one did.
        if len({shapes[index] for index in again}) * 2 > len(opening) and _script(texts, next_end) in scripts:
            starts.add(again[0])
    if starts:
        starts.add(min(shapes.index(shapes[start]) for start in starts))
    elif len(ends) > 1 and not re.search(_SEVERAL_PROCESSES, "\n".join(texts).lower()):
        starts = {0, *_after_mended_errors(texts, ends)}
    return sorted({lines[index][0] for index in starts})


def _is_uncaught(lines: list[str], heading: int) -> bool:
    """Whether this traceback ended its process. Hydra cuts the outer frames off, and says so above."""
    above, below = " ".join(lines[max(0, heading - 3) : heading]), "".join(lines[heading + 1 : heading + 2])
    return bool(re.search(_OUTERMOST_FRAME, below)) or "Error executing job with overrides" in above


def _script(lines: list[str], heading: int) -> str:
    """Return the name of the file in a traceback's first frame, or nothing past the last line."""
    found = re.search(r'([^"\\/]{1,200})", line', "".join(lines[heading + 1 : heading + 2])[:_FRAME_READ])
    return found[1] if found else ""


def _after_mended_errors(lines: list[str], ends: list[int]) -> Iterator[int]:
    """Yield the line after each error that stops a script every time, if its next traceback shows that it got past."""
    for end, next_end in pairwise(ends):
        error = next((at for at in range(end, next_end) if re.match(_STOPS_EVERY_TIME, lines[at])), None)
        if error is None or _script(lines, end) != _script(lines, next_end):
            continue
        is_chained = any("above exception" in line for line in lines[error:next_end])
        if not is_chained and lines[error] not in lines[next_end : next_end + error - end + 1]:
            yield error + 1


def _shape(line: str) -> str:
    """Return the line's last words, which no time or prefix changes. A line with hardly any has no shape."""
    words = re.findall(r"[^\W\d_]{2,}", line[-_LINE_READ:])[-_WORDS_COMPARED:]
    return " ".join(words) if len(words) > 1 else ""


def _between(excerpts: list[Excerpt], start: int, end: int) -> list[Excerpt]:
    """Return the lines from number `start` up to `end`."""
    parts = (
        Excerpt(source, max(first, start), "\n".join(text.split("\n")[max(0, start - first) : max(0, end - first)]))
        for source, first, text in excerpts
    )
    return [part for part in parts if part.text]
