"""A repair's plan, and how it ended."""

from collections.abc import Iterator, Sequence

import click

from cudamend.commands.fix.command import FixReport
from cudamend.commands.fix.undo import UndoReport
from cudamend.findings.driver.absent import NO_NVIDIA_GPU
from cudamend.model.causes import NO_USABLE_GPU
from cudamend.model.stack import Stack
from cudamend.model.words import file_size, first_of
from cudamend.planner.repair.plan import Plan, PlanStep
from cudamend.render.terminal import COLOURS, Screen, printable


def sentences(screen: Screen, texts: Sequence[str], severity: str) -> Iterator[str]:
    """Yield each text as a sentence, with the sign and the colour of the severity."""
    for text in texts:
        # The first word may be a package's name or a path, whose case matters.
        first = text[0].upper() if severity == "error" and text.split()[0].isalpha() else text[0]
        sentence = f"{screen.sign(severity)} {first}{text[1:].rstrip('.')}"
        if "/" in text:  # a path or a command has to survive being copied
            yield click.style(printable(sentence), fg=COLOURS[severity])
        else:
            yield from screen.paragraph(f"{sentence}.", "", "  ", fg=COLOURS[severity])


def steps(screen: Screen, listed: Sequence[PlanStep]) -> Iterator[str]:
    previous = None
    for number, step in enumerate(listed, 1):
        size = f" ({file_size(step.download_bytes)})" if step.download_bytes else ""
        yield from screen.paragraph(f"{number}. {step.summary}{size}", "  ", "     ")
        if step.reason != previous:
            yield from screen.paragraph(f"Why: {step.reason}.", "     ", dim=True)
        previous = step.reason


def _edit(diff: Sequence[str]) -> list[str]:
    colours = {"+": "green", "-": "red"}
    return [click.style(printable(f"    {line}"), fg=colours.get(line[:1])) for line in diff] + [""] * bool(diff)


def plan(screen: Screen, planned: Plan, heading: str) -> str:
    caution = sentences(screen, [planned.caution] if planned.caution else [], "warning")
    lines = [*screen.paragraph(heading, bold=True), *caution, *steps(screen, planned.steps), ""]
    lines += _edit(planned.edit)
    download = sum(step.download_bytes for step in planned.steps)
    unknown = sum(wheel.size is None for wheel in planned.wheels)
    size = file_size(download) + (f", and {unknown} files of unknown size" if unknown else "")
    cost = f"Download: {size}, less what is cached. Disk: about {file_size(planned.bytes_on_disk)}."
    lines += screen.paragraph(cost if download or unknown else "Nothing is downloaded.", "  ")
    if planned.imports:
        tried = f"Imported before and after, in child processes: {first_of(planned.imports, 8)}."
        lines += screen.paragraph(f"{tried} If one stops importing, everything is put back.", "  ")
    if any(step.changes_version for step in planned.steps):
        lines += sentences(screen, ["This changes a framework's version, which can break your code"], "warning")
    return "\n".join([*lines, *sentences(screen, planned.notes, "warning")])


def fixed(screen: Screen, report: FixReport, stack: Stack, same_python: str, same_logs: str = "") -> str:
    """Render how `fix` ended. The suggested commands repeat the user's --python and --from options."""
    lines: list[str] = []
    errors = [finding.summary for finding in report.findings if finding.severity == "error"]
    if report.result == "repaired":
        lines += _repaired(screen, report)
    elif report.result == "unchanged" and not report.withheld:
        by_hand = "Nothing was changed, because cudamend cannot make this repair for you."
        sound = "Nothing needs a repair." if stack.running else "Nothing was changed."
        lines += screen.paragraph(by_hand if errors or report.problems else sound, bold=True)
    elif report.result != "failed":
        lines += screen.paragraph("Nothing was changed.", bold=True)
    # No plan cures these, so even a dry run shows them in full.
    no_gpu = any(finding.cause in NO_USABLE_GPU for finding in report.findings)
    if report.withheld and report.result == "unchanged" and not no_gpu:
        lines += ["", *sentences(screen, errors, "error")]  # check has the evidence and the remedies
    elif report.problems and not report.findings:
        pass  # "No error found" would contradict the problems below
    elif report.problems and [finding.code for finding in report.findings] == [NO_NVIDIA_GPU.code]:
        lines += ["", *sentences(screen, errors, "error")]  # and so would "Nothing else is wrong"
    elif report.result not in ("failed", "declined") and (report.result != "planned" or no_gpu):
        lines += ["", screen.report(report, stack, offer_fix=False)]
    if report.withheld:
        heading = "A repair needs another version of the framework, which can break your code:"
        lines += ["", *screen.paragraph(heading, bold=True), *steps(screen, report.withheld)]
        lines += _edit(() if report.steps else report.edit)
        lines += sentences(screen, report.notes, "warning")
        lines.append(printable(f"  To allow that: {screen.program} fix{same_python}{same_logs} --change-versions"))
    elif not report.steps:
        lines += sentences(screen, report.notes, "warning")
    lines += ["", *sentences(screen, report.problems, "error")] if report.problems else []
    if report.result == "repaired":
        options = " --workload tfod" * bool(stack.detection_api) + " --device cpu" * report.lacks_only_a_gpu
        lines += ["", "  Restart any Python or notebook kernel that is running."]
        lines.append(printable(f"  Prove it:     {screen.program} verify{same_python}{options}"))
        lines.append(printable(f"  Take it back: {screen.program} undo{same_python}"))
    return "\n".join(lines).strip("\n")


def _repaired(screen: Screen, report: FixReport) -> Iterator[str]:
    if report.lacks_only_a_gpu or not report.exit_code:
        yield from screen.paragraph(f"{screen.sign('info')} {report.repair_in_words}", "", "  ", fg="green", bold=True)
    else:
        yield from screen.paragraph(report.repair_in_words, bold=True)
    for summary in report.cured if report.exit_code else ():
        yield from screen.paragraph(f"Cured: {summary}.", "  ", "    ")


def undone(screen: Screen, report: UndoReport) -> str:
    if report.result == "failed":
        return "\n".join(sentences(screen, report.problems, "error"))
    if report.result != "undone":
        return "Nothing was changed." if report.result == "declined" else "There is no repair to take back."
    earlier = f" Earlier repairs left: {report.remaining}; run this again for the next." if report.remaining else ""
    text = f"{screen.sign('info')} The environment is as it was before.{earlier}"
    return "\n".join(screen.paragraph(text, fg="green", bold=True))
