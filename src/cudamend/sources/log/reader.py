"""From pasted text to the Stack of the first machine that it describes."""

import re
from collections.abc import Iterable
from itertools import islice
from typing import NamedTuple

from cudamend.catalog.messages import EXCEPTION, GPU_SEEN, JOB_FINISHED, LOAD_FAILED, LOAD_SUCCEEDED, OTHER_EXCEPTION
from cudamend.frameworks import FRAMEWORKS
from cudamend.model.merge import EXAMINED_MACHINE, contradiction, join, merge
from cudamend.model.stack import AppendedRun, Build, Origin, Stack, Symptom
from cudamend.sources.log import libraries, own_output, phrases, threads
from cudamend.sources.log.appended_runs import latest_first
from cudamend.sources.log.builds import cudnn_in, loaded_cudnn, read_builds
from cudamend.sources.log.failures import last_progress, read_failures
from cudamend.sources.log.files import Content
from cudamend.sources.log.hardware import read_driver, read_gpus
from cudamend.sources.log.modules import Modules
from cudamend.sources.log.packages import read_packages
from cudamend.sources.log.paste import Excerpt, Paste, Span
from cudamend.sources.log.phrases import Match
from cudamend.sources.log.platform import read_platform
from cudamend.sources.log.settings import read_settings
from cudamend.sources.log.statements import is_happening
from cudamend.sources.log.toolkits import read_cudnns, read_toolkits
from cudamend.sources.ranks import nodes

_LOADS = (LOAD_FAILED, LOAD_SUCCEEDED)
_WORDINGS_KEPT = 40
_REPLIES_READ = 30
_RUNS_READ = 4
_A_VERSION = r"(?:[a-z] ?[:=]{0,2} ?v?|^)\d{1,3}\.\d{1,3}\b|\b(?:[gr]tx|driver|cuda|cudnn) \d"
_FEW_VERSIONS = 250  # characters


class Reading(NamedTuple):
    stack: Stack
    other_machines: tuple[Origin, ...]


def read(files: Iterable[Content]) -> Reading:
    """Files are joined into one Stack, unless one contradicts those before it. One examined machine counts."""
    contents = list(files)
    texts: dict[int, tuple[Reading, int | None]] = {}
    for index, content in enumerate(contents):
        if isinstance(content, list) and content:
            contents[index], texts[index] = _read_last_failed_run(content)
    job = nodes.read_job(contents, {index: last_line for index, (_, last_line) in texts.items()})
    machines = [content for content in contents if isinstance(content, Stack) and content.inspection]
    machine = nodes.machine_at_fault(machines, job)
    stack = Stack(job=job)
    rest = (one.platform.os for one in machines if machine and one.inspection is not machine.inspection)
    others = [system.origin for system in rest if system]
    for index, content in enumerate(contents):
        if isinstance(content, Stack) and not content.inspection:
            reading = Reading(content, ())
        elif index in texts:
            reading = texts[index][0]
        else:
            continue
        part = nodes.with_writers(reading.stack, job) if len(contents) > 1 else reading.stack
        if sign := contradiction(stack, part):
            others.append(sign)
            # The nodes of one job may differ, and any of them may hold its first error.
            part = Stack(symptoms=part.symptoms, failures=part.failures) if job else Stack()
        else:
            others += reading.other_machines
        stack = merge(stack, part)
    stack = nodes.in_order_of_failing(stack) if len(contents) > 1 else stack
    if machine and (sign := contradiction(machine, stack)):
        # The log is the question, and facts of another machine would only mislead.
        return Reading(stack, (*others, Origin(EXAMINED_MACHINE, None, f"does not fit: {sign.text}")))
    return Reading(join(stack, machine) if machine else stack, tuple(others))


def _read_last_failed_run(excerpts: list[Excerpt]) -> tuple[list[Excerpt], tuple[Reading, int | None]]:
    """Return the part of the file that counts, and its reading. That is all of it, unless it holds several runs."""
    paste = Paste(excerpts)
    runs = latest_first(excerpts, paste)
    next_start = None
    for part, start in islice(runs, _RUNS_READ):
        (stack, others), last_line = _read_file(Paste(part))
        if _failed(stack):
            before = next((_read_file(Paste(earlier))[0].stack.ending for earlier, _ in runs), None)
            is_news = before and not any(before.origin.text == one.origin.text for one in stack.failures)
            run = AppendedRun(start, next_start, before.origin if before and is_news else None)
            return part, (Reading(merge(stack, Stack(appended_runs=(run,))), others), last_line)
        next_start = start
    return excerpts, _read_file(paste)


def _failed(run: Stack) -> bool:
    """Whether the run shows a failure. Ctrl-C is none."""
    ending = run.ending
    raised = ending and ending.kind in ("exception", "crash", "build") and ending.name != "KeyboardInterrupt"
    return bool(raised) or any(one.message.suspects and one.message.fatal for one in run.symptoms)


def _read_file(paste: Paste) -> tuple[Reading, int | None]:
    """Return what the file says of its first machine, and in a thread the last line that does."""
    paste, verdicts = own_output.separate(paste)
    matches = _still_true(paste, list(phrases.matches(paste)))
    faults = [match.span[0] for match in matches if match.message is LOAD_FAILED or match.message.suspects]
    first, rest = threads.divide(paste, faults)

    def stack_in(spans: list[Span]) -> Stack:
        quoted = (verdict for offset, verdict in verdicts if any(start <= offset < end for start, end in spans))
        return merge(_stack(paste.keeping(spans), matches), Stack(verdicts=tuple(quoted)))

    stack = stack_in(first)
    # A question without output or versions leaves the first reply as the first machine.
    while (
        rest
        and not (stack.symptoms or stack.libraries or stack.gpus or stack.packages or stack.verdicts)
        and len(first) < _REPLIES_READ
    ):
        first = sorted([*first, rest.pop(0)])
        stack = stack_in(first)
    signs = (_sign_of_machine(paste, span, faults) for span in rest[:_REPLIES_READ])
    last_line = paste.origin((first[-1][1] - 1, first[-1][1])).line if rest and first else None
    return Reading(stack, tuple(filter(None, signs))), last_line


def _still_true(paste: Paste, matches: list[Match]) -> list[Match]:
    """Without the messages that are only talked about, and the shortages that the job outlived."""
    finished = _finished_at(paste, matches)
    return [
        match
        for match in matches
        if is_happening(paste, match.span) and not (match.message.survivable and match.span[0] < finished)
    ]


def _finished_at(paste: Paste, matches: list[Match]) -> int:
    """Return where the job last says that it finished, or -1 if it does not or the log speaks against that."""
    last = {match.message: match.span[0] for match in matches}
    # A script says that it finished whatever became of its job, and only a trainer's own summary is proof.
    proven = any(match.message is JOB_FINISHED and "printed" in match.details for match in matches)
    in_doubt = "traceback (most recent call last)" in paste.lower and not proven
    last_loss = paste.lower.rfind("loss")
    diverged = re.match(r"loss\W{1,5}nan\b", paste.lower[last_loss : last_loss + 12])
    return -1 if in_doubt or diverged or last.keys() & {EXCEPTION, OTHER_EXCEPTION} else last.get(JOB_FINISHED, -1)


def _sign_of_machine(paste: Paste, span: Span, faults: list[int]) -> Origin | None:
    """A reply describes a machine if it names hardware, or shows an error that is no quotation of the first report."""
    reply = Paste([Excerpt("", 1, paste.text[span[0] : span[1]])])
    driver = read_driver(reply).version
    for origin in [
        *(gpu.origin for gpu in read_gpus(reply) if "series" not in (gpu.name or "")),
        *([driver.origin] if driver else []),
    ]:
        start = span[0] + max(0, reply.text.find(origin.text[:60]))
        return paste.origin((start, start + 1), origin.basis)
    for offset in faults:
        if span[0] <= offset < span[1] and paste.text.find(paste.text[offset : offset + 80], 0, span[0]) < 0:
            return paste.origin((offset, offset + 1))
    return None


def _stack(paste: Paste, matches: list[Match]) -> Stack:
    modules = Modules(paste)
    messages = _symptoms(paste, matches, modules)
    symptoms = tuple(symptom for symptom in messages if symptom.message not in _LOADS)
    driver, packages, running = read_driver(paste), read_packages(paste), modules.running()
    builds = list(read_builds(paste))
    for symptom in symptoms:
        if built := cudnn_in(symptom, "built_cudnn"):
            builds.append(Build(symptom.raised_by if symptom.raised_by in FRAMEWORKS else "", cudnn=built))
    return Stack(
        platform=read_platform(paste),
        gpus=read_gpus(paste),
        driver=driver,
        toolkits=read_toolkits(paste, driver, packages),
        cudnns=read_cudnns(paste, packages),
        loaded_cudnn=loaded_cudnn(symptoms),
        packages=packages,
        copies=modules.copies(),
        builds=tuple(builds),
        running=running,
        libraries=(*libraries.loads([load for load in messages if load.message in _LOADS]), *libraries.on_disk(paste)),
        settings=read_settings(paste),
        symptoms=(*symptoms, *last_progress(paste, matches)),
        long_text=_is_more_than_versions(paste, matches) or None,
        failures=read_failures(paste, matches),
    )


def _is_more_than_versions(paste: Paste, matches: list[Match]) -> bool:
    """Whether the text is long, or its last line is neither a version nor a GPU that was found."""
    start = paste.line_span(max(0, len(paste.text) - 1))[0]
    last_line = paste.lower[start:].strip()
    is_answer = any(one.message is GPU_SEEN and (one.span[1] > start or last_line == "true") for one in matches)
    return len(paste.text) > _FEW_VERSIONS or not (is_answer or re.search(_A_VERSION, last_line))


def _symptoms(paste: Paste, matches: list[Match], modules: Modules) -> list[Symptom]:
    """One for each wording of each message, quoted from the log rather than from a title that repeats it."""
    found: dict[str, dict[tuple[tuple[str, str], ...], Symptom]] = {}
    for message, framework, span, details in matches:
        wordings = found.setdefault(message.kind, {})
        wording = tuple(sorted(details.items()))
        if paste.text[span[0]] == "\n" or len(wordings) >= _WORDINGS_KEPT:
            continue
        raised_by = framework or modules.at(span[0])
        earlier = wordings.get(wording)
        if earlier is None or (earlier.origin.line == 1 and earlier.raised_by is None and raised_by):
            wordings[wording] = Symptom(message.kind, paste.origin(span), details, raised_by)
    return [symptom for wordings in found.values() for symptom in wordings.values()]
