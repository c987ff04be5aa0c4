"""Signs that a program went on from an error: it said so, it did without a plug-in, or it trained afterwards."""

import re
from bisect import bisect_left
from typing import NamedTuple

from cudamend.sources.log.exceptions import Located
from cudamend.sources.log.frames import Frame
from cudamend.sources.log.paste import Paste
from cudamend.sources.log.phrases import Match

_AT_WORK = r"\b(?:starting|started|running|loaded|loading|got prompt|epoch|step)\b|\d%"
_STILL_FAILING = r"above exception|shutting down|terminat"
_REACH = 6000
_STEP = r"(?:loss|acc(?:uracy)?)['\"]? ?[:=]? ?'?\d"  # transformers 5 prints its figures in quotes
_STEPS_NEEDED = 2  # one line may have been on its way when the error came
# A thread's death may end the job later, and `python -m` prints its traceback before the output that it held back.
_NOT_IN_ORDER = re.compile(r"exception in thread|runpy")
_SCRIPT = r'("[^"]*"), line \d+, in <module>'
# An exception's own text may offer a fallback too, but not in this form. One to the CPU is what the user wants ended.
_FALLS_BACK = re.compile(
    r"\b(?:(?:falling|fell|will fall) back|(?:trying|using) (?:the next|another)|(?:continuing|proceeding) without"
    r"|skipping (?:\w+ )?(?:it|this|sample|batch|file|image)|using \w+ instead)\b(?!.{0,30}\bcpu\b)"
)
_USES_ANOTHER = re.compile(r"[.;] using (?!(?:the )?cpu\b)\w+\.?$")
_NEW_REQUEST = r"\bgot prompt\b"  # ComfyUI's
# uvicorn's and llama.cpp's lines for a request that was answered, and Ollama's.
_ANSWERED = r"post /\S+ (?:http/[\d.]+\"|[\d.:]+) 200\b|\| 200 \|[^|]{1,30}\|[^|]{1,50}\| post "
_LINE_READ = 400


class LastWork(NamedTuple):
    """Where the last steps of training or the last request start, and the exception that came after that."""

    start: int
    failure: Located

    def outlived(self, other: Located) -> bool:
        return other.failure.kind == "exception" and other.span[0] < self.start


def training_steps(paste: Paste, failures: list[Located]) -> list[int]:
    """Return where each line gives a loss or an accuracy, outside the code that tracebacks list."""
    listed = [(one.span[0], line_end(paste, one)) for one in failures if one.failure.kind == "exception"]
    places = _step_lines(paste).values() if listed else ()
    return [place for place in places if not any(start <= place < end for start, end in listed)]


def _step_lines(paste: Paste) -> dict[int, int]:
    """Return where each line with a loss or an accuracy starts, and where its last such figure stands."""
    return {paste.line_span(figure.start())[0]: figure.start() for figure in paste.find(_STEP, ("loss", "acc"))}


def trains_after(paste: Paste, offset: int) -> bool:
    """Whether several lines after this place give a loss or an accuracy."""
    return sum(start > offset for start in _step_lines(paste)) >= _STEPS_NEEDED


def last_steps_before(steps: list[int], offset: int) -> int:
    """Return where the last steps before this place start, or -1 if they are too few to show training."""
    before = bisect_left(steps, offset)
    return steps[before - _STEPS_NEEDED] if before >= _STEPS_NEEDED else -1


def last_training(paste: Paste, steps: list[int], failures: list[Located]) -> LastWork | None:
    """Return the training before the last independent exception.

    There is none if an earlier exception may be that of another process, whose end could have caused this one.
    """
    for one in reversed(failures):
        start = last_steps_before(steps, one.span[0])
        if one.failure.kind == "exception" and _is_independent(one) and start >= 0:
            work = LastWork(start, one)
            earlier = filter(work.outlived, failures)
            return None if any(_in_another_process(paste, other, one) for other in earlier) else work
    return None


def last_request(paste: Paste, failures: list[Located]) -> LastWork | None:
    """Return the start of the last request that failed, in a server that takes one at a time."""
    requests = [found.start() for found in paste.find(_NEW_REQUEST, "got prompt")]
    for one in reversed(failures if requests else ()):
        earlier = bisect_left(requests, one.span[0])
        if one.failure.kind == "exception" and one.failure.role == "own" and earlier:
            # After a crash in a kernel, every later request fails too.
            sticky = one.failure.about_gpu and any(other.failure.about_gpu for other in failures if other is not one)
            return LastWork(requests[earlier - 1], one) if _is_independent(one) and not sticky else None
    return None


def _in_another_process(paste: Paste, earlier: Located, later: Located) -> bool:
    scripts = (re.match(_SCRIPT, paste.text[start : start + 400]) for (start, _), _ in (earlier, later))
    two_scripts = len({script[1] for script in scripts if script}) == 2
    two_ranks = earlier.failure.origin.rank != later.failure.origin.rank
    return two_scripts or two_ranks or _may_be_out_of_order(paste, earlier)


def _may_be_out_of_order(paste: Paste, located: Located) -> bool:
    return bool(_NOT_IN_ORDER.search(paste.before(located.span[0], 400)))


def may_be_caught(paste: Paste, located: Located, frames: list[Frame], steps: list[int], finished: int) -> bool:
    """Whether training follows this exception, and either its traceback looks caught or the job says that it finished.

    That is no proof: output that a buffer held back also comes after the traceback.
    """
    (start, _), failure = located
    if failure.kind != "exception" or len(steps) - bisect_left(steps, start) < _STEPS_NEEDED:
        return False
    went_on = finished > steps[-1] or _starts_at_a_catcher(paste, start, frames)
    return went_on and not _may_be_out_of_order(paste, located)


def is_remark(paste: Paste, located: Located) -> bool:
    """Whether it is an exception without frames, in a line that is logged below the level of errors."""
    (start, _), failure = located
    if failure.kind != "exception" or failure.raised_in or failure.own_frame or not failure.name:
        return False
    lead = paste.whole_line(start).partition(failure.name)[0]
    return bool(re.search(r"(?i)\b(?:warn(?:ing)?|info|debug)\b", lead[:_LINE_READ]))


def fell_back(paste: Paste, located: Located) -> bool:
    """Whether the line that logs this exception, or the one that introduces its traceback, announces another way."""
    (start, _), failure = located
    if failure.kind != "exception" or failure.role != "own":
        return False
    heading = paste.lower.rfind("traceback (most recent call last)", max(0, start - 60), start)
    if heading < 0:
        line = paste.whole_line(start).lower()[:_LINE_READ].rstrip()
        return is_remark(paste, located) and bool(_FALLS_BACK.search(line) or _USES_ANOTHER.search(line))
    introduction = paste.lower[max(paste.line_span(max(0, heading - 1))[0], heading - _LINE_READ) : heading]
    return bool(_FALLS_BACK.search(introduction)) and line_end(paste, located) < len(paste.text)


def did_without(paste: Paste, located: Located, finished: int) -> bool:
    """Whether the line after a failed import announces a fallback from that module, and the job then finishes."""
    missing, end = located.failure.missing, line_end(paste, located) + 1
    if not (missing and missing.kind == "module" and located.failure.role == "own" and end < finished):
        return False
    line = paste.lower[slice(*paste.line_span(end))][:_LINE_READ]
    return missing.path.lower() in line.replace("-", "_") and bool(_FALLS_BACK.search(line))


def is_quoted_in_warning(paste: Paste, located: Located) -> bool:
    """Whether the exception ends the text of a warning, under which Python lists the line that gave the warning."""
    (start, _), failure = located
    if failure.kind != "exception" or not paste.lower.startswith("warnings.warn(", line_end(paste, located) + 1):
        return False
    return paste.lower.rfind("warning: ", 0, start) > paste.lower.rfind("warnings.warn(", 0, start)


def last_answer(paste: Paste) -> int:
    """Return where a server last says that it answered a request, or -1."""
    return max((found.start() for found in paste.find(_ANSWERED, ("post /", "| post "))), default=-1)


def line_end(paste: Paste, located: Located) -> int:
    """Return the end of the line that names the failure."""
    start = located.span[0]
    return paste.line_span(max(start, paste.text.find(located.failure.origin.text[:40], start)))[1]


def optional_imports(paste: Paste, failures: list[Located], frames: list[Frame], known: list[Match]) -> set[int]:
    """Return where each import error starts after which the program went back to work, and failed otherwise."""
    caught = [one for one in failures if _was_caught(paste, one, frames)]
    later = [one.span[0] for one in failures if one not in caught and _is_independent(one)]
    later += [match.span[0] for match in known if match.message.suspects and match.message.fatal]
    found = set()
    for one in caught:
        since = line_end(paste, one)
        work = re.search(_AT_WORK, paste.lower[since : since + _REACH])
        went_on = work and not re.search(_STILL_FAILING, paste.lower[since : since + work.start()])
        if work and went_on and max(later, default=0) > since + work.start():
            found.add(one.span[0])
    return found


def _was_caught(paste: Paste, located: Located, frames: list[Frame]) -> bool:
    (start, _), failure = located
    is_import = failure.name in ("ImportError", "ModuleNotFoundError")
    return is_import and failure.origin.rank is None and _starts_at_a_catcher(paste, start, frames)


def _starts_at_a_catcher(paste: Paste, start: int, frames: list[Frame]) -> bool:
    """The traceback of an exception that ends a program starts at a module, and that of a caught one at the catcher."""
    first = next((frame.function for frame in frames if frame.span[0] == start), "")
    return first not in ("", "<module>") and paste.before(start, 40).endswith("recent call last): file ")


def _is_independent(located: Located) -> bool:
    """Whether it is a failure of its own, and not what comes of using a name that could not be imported."""
    failure = located.failure
    return failure.role == "own" and failure.name != "NameError" and "NoneType" not in failure.origin.text
