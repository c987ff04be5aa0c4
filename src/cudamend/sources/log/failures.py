"""What went wrong in a log, read from its structure alone: exceptions, crashes, builds, exit codes and error lines."""

import re
from bisect import bisect_left
from collections.abc import Iterator
from itertools import chain
from typing import get_args

from msgspec import structs

from cudamend.catalog.failures import SLURM_CANCELLED
from cudamend.catalog.messages import EXCEPTION, JOB_FINISHED, LOAD_FAILED, OTHER_EXCEPTION
from cudamend.model.failure import Role
from cudamend.model.stack import Failure, Symptom
from cudamend.sources.log.compiling import read_build
from cudamend.sources.log.complaints import ACCOUNT, complaints
from cudamend.sources.log.crashes import read_crashes
from cudamend.sources.log.exceptions import Located, read_bare_message, read_exceptions, read_message_above_frames
from cudamend.sources.log.frames import Frame, read_frames
from cudamend.sources.log.outlived_errors import (
    did_without,
    fell_back,
    is_quoted_in_warning,
    is_remark,
    last_answer,
    last_request,
    last_steps_before,
    last_training,
    line_end,
    may_be_caught,
    optional_imports,
    training_steps,
    trains_after,
)
from cudamend.sources.log.paste import Paste
from cudamend.sources.log.phrases import Match
from cudamend.sources.log.statements import is_happening

_FAILURES_KEPT = 40
_WENT_ON = 6000  # after this much further output, a traceback was not what ended the job
_NEAR = 160  # an error's heading this close to a known message belongs to that message
_HEADINGS = re.compile(
    r"\b(?:ERROR|FATAL|CRITICAL|(?<!NOT )PANIC|FAILED|NCCL WARN|CrashLoopBackOff|OOMKilled|Xid)\b(?! ?[:=] ?0\b)(?!_)"
    r"|(?<![\w.-])(?<!collect2: )(?:[Ee]rror|[Ff]atal|panic|Exception|what\(\))(?: \w+){0,4}? ?(?:\([^()]{1,200}\))?:"
    r"(?! ?[\d.]+(?:e-\d+|%)?(?:[ ,]|$))"
    r"|\[[Ee]rror\]|level=(?:error|fatal)|\b[EF]\d{3,4} \d\d:|: [EF] [\w/]+\.cc:\d|\[E[ :\]]|Version: ERR!"
    r"|\b[A-Z][a-z]+\.\w+Exception: |#\d{1,3} {1,2}0x[0-9a-f]{12,16} in |closing signal SIG"
    r"|\bSIGTERM received at time="
    r"|Timeout \(\d+:\d\d:\d\d\)!|(?<![\w-])(?:Terminated$|Evicted\b)"
)
_DENIED = re.compile(r"(?:\b0|\bno|\bnot|never|without) $|[-_=/.]$")


def read_failures(paste: Paste, matches: list[Match]) -> tuple[Failure, ...]:
    """Return the failures in reading order, each with the kinds of the known messages that stand in it."""
    frames = read_frames(paste)
    exceptions = list(read_exceptions(paste, frames))
    exceptions = exceptions or list(read_message_above_frames(paste, frames)) or list(read_bare_message(paste))
    found = [
        *exceptions,
        *read_crashes(paste, frames),
        *read_build(paste, exceptions),
        *_cut_short(paste, frames, exceptions),
    ]
    known = [match for match in matches if paste.text[match.span[0]] != "\n"]
    finishes = [match for match in known if match.message is JOB_FINISHED]
    known = [match for match in known if match.message not in (JOB_FINISHED, EXCEPTION, OTHER_EXCEPTION)]
    found = sorted(_with_relays(paste, found, known), key=lambda one: one.span[0])
    certain = max((match.span[0] for match in finishes if "printed" in match.details), default=-1)
    starts = [one.span[0] for one in found if one.failure.role == "own"]
    survived = optional_imports(paste, found, frames, known)
    finished = max((match.span[0] for match in finishes), default=-1)
    steps = training_steps(paste, found)
    # Slurm cancels only a job that is still running, so the training before that is not output that was held back.
    if cancelled := paste.first(SLURM_CANCELLED, " cancelled at"):
        certain = max(certain, last_steps_before(steps, cancelled.start()))
    work = last_training(paste, steps, found) or last_request(paste, found)
    survived |= {one.span[0] for one in found if work and work.outlived(one)}
    handled = {one.span[0] for one in found if fell_back(paste, one) or did_without(paste, one, finished)}
    survived |= {one.span[0] for one in found if is_quoted_in_warning(paste, one)}
    last_failure = max((start for start in starts if start not in handled), default=-1)
    survived |= {start for start in handled if start < last_failure}
    failures: dict[tuple[object, ...], Failure] = {}
    for one in found:
        (start, end), failure = one
        later = starts[bisect_left(starts, end) :][:1]
        went_on = failure.kind == "exception" and failure.origin.rank is None and later and later[0] - end > _WENT_ON
        work_follows = len(paste.text) - end > _WENT_ON or (steps and steps[-1] > start)
        went_on = went_on or (work_follows and is_remark(paste, one))
        kinds = dict.fromkeys(match.message.kind for match in known if start <= match.span[0] < end)
        role = "survived" if start < certain or went_on or start in survived else failure.role
        failure = structs.replace(
            failure,
            messages=tuple(kinds),
            role=role,
            outlived=_only_before(known, work.start) if work and one is work.failure else (),
            may_be_caught=role == "own" and (start in handled or may_be_caught(paste, one, frames, steps, finished)),
            fell_back=start in handled,
        )
        failures.setdefault((failure.name, failure.origin.text, failure.origin.rank, role), failure)
    kept = sorted(failures.values(), key=lambda failure: get_args(Role).index(failure.role))[:_FAILURES_KEPT]
    if any(failure.role == "own" and (failure.name or failure.kind != "exception") for failure in kept):
        return tuple(kept)
    since = max((match.span[1] for match in finishes if _ends_the_text(paste, match)), default=0)
    exception_lines = {paste.line_span(line_end(paste, one) - 1)[0] for one in exceptions}
    signs = _error_line(paste, known, max(since, certain), exception_lines)
    return (*kept, *signs) or tuple(_piece_of_traceback(paste, frames))


def _only_before(known: list[Match], offset: int) -> tuple[str, ...]:
    last = {match.message.kind: match.span[0] for match in known}
    return tuple(kind for kind, place in last.items() if place < offset)


def _with_relays(paste: Paste, found: list[Located], known: list[Match]) -> Iterator[Located]:
    """Mark the failures whose own line only tells of a lost rank. Repeats of a message are not all among `known`."""
    phrases = {paste.text[match.span[0] : match.span[1]] for match in known if match.message.relays}
    causes = {paste.text[match.span[0] : match.span[1]] for match in known if match.message.suspects}
    for span, failure in found:
        may_follow = failure.role == "own" and (failure.kind == "exception" or failure.name == "SIGABRT")
        names_cause = any(phrase in failure.origin.text for phrase in causes)
        relays = may_follow and not names_cause and any(phrase in failure.origin.text for phrase in phrases)
        yield Located(span, structs.replace(failure, role="relay") if relays else failure)


def _ends_the_text(paste: Paste, match: Match) -> bool:
    return len(paste.text) - match.span[1] < 2000


def _cut_short(paste: Paste, frames: list[Frame], exceptions: list[Located]) -> Iterator[Located]:
    """Yield a last traceback that ends before its exception. Its last line may still be the one that raises."""
    raising = paste.first(r"\braise (?:[a-z_.]+\.)?(\w*(?:error|exception))\(f?['\"](?!.{300})", "raise ")
    start = paste.lower.rfind("traceback (most recent call last)")
    if raising and start < 0 and not re.search(r"\b(?:except|if|else)\b[^:]*: $", paste.before(raising.start(), 80)):
        start = raising.start()
    if start >= 0 and not any(one.span[1] > start for one in exceptions):
        last = next((frame for frame in reversed(frames) if frame.span[0] > start), None)
        origin = paste.origin(raising.span() if raising else last.span if last else (start, start + 9))
        failure = Failure("exception", origin, raised_in=last.package if last else None, about_gpu=True)
        role: Role = "relay" if any(one.failure.role == "own" for one in exceptions) else "own"
        yield Located((start, len(paste.text)), structs.replace(failure, role=role))


def _piece_of_traceback(paste: Paste, frames: list[Frame]) -> Iterator[Failure]:
    """Yield the frame on which a text ends that has neither the traceback's heading nor its exception."""
    for frame in frames[-1:]:
        if len(paste.text) - frame.span[1] < 2 * _NEAR and paste.before(frame.span[0], 5) == "file ":
            yield Failure("exception", paste.origin(frame.span), raised_in=frame.package, about_gpu=True)


def _error_line(paste: Paste, known: list[Match], since: int, exception_lines: set[int]) -> Iterator[Failure]:
    """Yield the first line that reports an error, or else the last complaint, which no known message accounts for.

    `since` is where the job says that it finished, and `exception_lines` start the exceptions, none of which ended it.
    """
    # A file that fails to load may be one that no rule knows, so only a load that the program survives counts.
    judged = (match for match in known if match.message is not LOAD_FAILED or "survivable" in match.details)
    starts = sorted(match.span[0] for match in judged if not match.message.circumstantial)

    # A `finally` block says that the job finished right after the bare message of its exception.
    line_before = paste.line_span(max(0, paste.line_span(max(0, since - 1))[0] - 1))[0]
    answered = last_answer(paste)

    def is_news(sign: re.Match[str]) -> bool:
        first, last = paste.line_span(sign.start())
        first, last = max(first, sign.start() - 2 * _NEAR), min(last, sign.end() + 2 * _NEAR)
        accounted = bisect_left(starts, first) < bisect_left(starts, last)
        denied = _DENIED.search(paste.before(sign.start(), 10)) and sign[0].islower()
        is_late = sign.start() >= (since if sign.re is _HEADINGS else max(line_before, answered))
        in_clean_up = since > 0 and (sign[0].startswith("Exception ignored") or first in exception_lines)
        return is_late and not (accounted or denied or in_clean_up) and is_happening(paste, sign.span())

    # An error that a script outlived says less than Slurm's word that it ended the job.
    signs = chain(paste.find(SLURM_CANCELLED, " cancelled at"), _HEADINGS.finditer(paste.text))
    if sign := next(filter(is_news, signs), None):
        went_on = sign.end() < answered or trains_after(paste, sign.end())
        yield Failure("error", paste.origin(sign.span()), about_gpu=True, may_be_caught=went_on)
    elif sign := next(filter(is_news, reversed(list(complaints(paste)))), None):
        yield Failure("complaint", paste.origin(sign.span()), about_gpu=True)


def last_progress(paste: Paste, matches: list[Match]) -> Iterator[Symptom]:
    """Yield the loss with which the log ends, which shows that training went on after every known fault."""
    since = max((match.span[1] for match in matches if match.message.suspects or match.message.relays), default=0)
    if found := re.compile(r"loss['\"]? ?[:=] ?'?\d").search(paste.lower, max(since, len(paste.text) - ACCOUNT)):
        yield Symptom(JOB_FINISHED.kind, paste.origin(found.span()))
