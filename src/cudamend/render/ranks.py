"""The ranks of a job as a short table, grouped by their fates, and as events in time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, get_args

from cudamend.findings.distributed.fates import VICTIMS, Attempt, attempts
from cudamend.model.job import Fate, Job, Story, in_words, ranks_in
from cudamend.model.report import Report
from cudamend.model.stack import Stack
from cudamend.model.words import counted, first_of

_UNSEEN = "on other nodes, whose logs are not here"
_ROWS_SHOWN = 8
_ATTEMPTS_SHOWN = 3
_WORDS: dict[Fate, str] = {
    "failed": "failed", "crashed": "crashed", "killed": "killed from outside", "exited": "exited with an error code",
    "busy": "still at its own work", "silent": "no error and no timeout in these logs",
    "stopped": "told to stop", "backend-error": "got an error from the library that joins the ranks",
    "waiting": "waiting", "timed-out": "timed out", "lost-peer": "lost another rank",
}  # fmt: skip


class Row(NamedTuple):
    who: str
    what: str
    at_fault: bool
    seconds: tuple[float, float] | None = None  # of the first and the last of them, since the logs began


class Table(NamedTuple):
    heading: str
    rows: list[Row]


def tables(report: Report, stack: Stack) -> list[Table]:
    """Return a table for each of the last attempts, if the text shows a failure and more than one process."""
    job = stack.job
    if job is None or report.exit_code == 0 or not (report.findings or report.unexplained):
        return []
    blamed = set(report.findings[0].ranks) if report.findings else set()
    every = attempts(stack)
    found = []
    for attempt in reversed(every[:_ATTEMPTS_SHOWN]):
        heading = f"Attempt {attempt.number + 1} of {every[0].number + 1}" if len(every) > 1 else "The ranks"
        rows = list(_rows(job, attempt, blamed, is_last=attempt is every[0]))
        tells = attempt.of(*set(get_args(Fate)) - {"silent"}) or job.collectives
        if tells and (len(rows) > 1 or sum(map(Story.count, attempt.stories)) > 1):
            more = [Row("...", f"and {counted(len(rows) - _ROWS_SHOWN, 'more group')}", False)]
            found.append(Table(heading, rows[:_ROWS_SHOWN] + more * (len(rows) > _ROWS_SHOWN)))
    return found


def clock_notes(stack: Stack) -> Iterator[str]:
    for clock in stack.job.clocks[:3] if stack.job else ():
        way = "ahead of" if clock.ahead > 0 else "behind"
        yield f"The clock of {clock.host} seems {duration(abs(clock.ahead))} {way} the others; that is allowed for."


def duration(seconds: float) -> str:
    if seconds >= 3600:
        return f"{seconds // 3600:.0f} h {seconds % 3600 // 60:.0f} min"
    return f"{seconds // 60:.0f} min {seconds % 60 // 1:.0f} s" if seconds >= 60 else f"{seconds:.1f} s"


def _rows(job: Job, attempt: Attempt, blamed: set[int], is_last: bool) -> Iterator[Row]:
    failed = attempt.of("failed", "crashed", "killed")
    blamed = blamed if blamed and (is_last or not failed) else set(failed[0].ranks) if failed else set()
    groups: defaultdict[tuple[bool, Fate, str], list[Story]] = defaultdict(list)
    told: set[int] = set()
    # A story that the messages add, for a rank of which the lines said less, takes the place of that one.
    for story in sorted(attempt.stories, key=lambda story: story.fate in ("silent", "stopped", "exited")):
        ranks = set(story.ranks) - told if story.fate != "silent" else set()
        told |= ranks
        for at_fault, part in ((True, ranks & blamed), (False, ranks - blamed)):
            if part or (story.pids and not at_fault):
                what = _what(story, attempt, set() if at_fault else blamed)
                groups[at_fault, story.fate, what].append(story.only(part))
    recorded = _recorded(job) if is_last else {}
    silent = set(range(attempt.size)) - told
    if not recorded and any(story.pids and not story.ranks for story in failed):
        silent = set()  # a process that failed without saying its rank may be any of them
    for rank in silent:
        what = recorded.get(rank, _UNSEEN if rank in attempt.unseen else _WORDS["silent"])
        groups[rank in blamed, "silent", what].append(Story("silent", ((rank, rank),)))
    order = get_args(Fate)
    for (at_fault, fate, what), stories in sorted(
        groups.items(), key=lambda one: (not one[0][0], one[0][1] not in order[:5], one[0][1] not in VICTIMS)
    ):
        members = [rank for story in stories for rank in story.ranks]
        hosts = attempt.hosts_of(members) if at_fault or fate not in VICTIMS else ()
        who = in_words(members, 4) if members else stories[0].who()
        times = [seconds for story in stories for seconds in story.seconds or ()]
        on = f" on {first_of(hosts, 1)}" if hosts else ""
        yield Row(who + on, what, at_fault, (min(times), max(times)) if times else None)


def _what(story: Story, attempt: Attempt, blamed: set[int]) -> str:
    where = f" {story.place.in_words()}" if story.place else f" in {story.call.in_words()}" if story.call else ""
    if story.fate == "failed" and story.origin:
        first = story is attempt.of("failed")[0] and len(attempt.of("failed")) > 1
        at = f" at {story.place.line}" if story.place and story.place.line else ""
        return f"failed{' first' * first}{at}: {story.origin.text}"
    if story.fate == "lost-peer" and blamed & attempt.ranks("failed", "crashed", "killed", "exited"):
        return f"lost {in_words(blamed, 4)}"
    if story.fate == "crashed" and story.signal:
        return f"crashed with {story.signal}{where}"
    return _WORDS[story.fate] + where


def _recorded(job: Job) -> dict[int, str]:
    """Return what the Flight Recorder shows of each rank."""
    shown = dict.fromkeys(ranks_in(job.dumped), "waits for no other rank")
    for collective in reversed(job.collectives):
        differs = len(collective.arrivals) > 1
        for arrival in collective.arrivals if differs or collective.absent or collective.between_two else ():
            what = f"called {arrival.call.in_words()}" if differs else "waiting for another rank"
            shown |= dict.fromkeys(ranks_in(arrival.runs), what)
    return shown
