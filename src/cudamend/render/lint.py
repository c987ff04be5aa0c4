"""What lint found: on a screen, and as GitHub's annotations."""

import re
from collections.abc import Iterator

import click

from cudamend.catalog.glossary import GLOSSARY
from cudamend.catalog.gpus import EXAMPLES
from cudamend.commands.lint.results import LintReport, PredictedBuild, RecipeChange
from cudamend.frameworks import FRAMEWORKS
from cudamend.model.report import Evidence, Finding, Remedy
from cudamend.model.stack import Stack
from cudamend.model.words import all_of, lowered
from cudamend.render.terminal import Screen, printable


def text(screen: Screen, report: LintReport, hardware: Stack) -> str:
    lines = list(_headline(screen, report))
    shown: set[Remedy] = set()
    for finding in report.findings:
        lines += _finding(screen, finding, shown)
    lines.append("")
    for build in report.builds:
        lines += screen.paragraph(_build_in_words(build, hardware), "  ", "    ")
    for job in report.jobs:
        lines += screen.paragraph(f"{job.source}: {job.records:,} records read.", "  ") if job.records else ()
    target = [gpu.name or f"compute capability {gpu.capability}" for gpu in hardware.gpus[:1]]
    target += [f"driver {hardware.driver.version.value}"] if hardware.driver.version else []
    lines += screen.paragraph(f"Target: {', '.join(target)}.", "  ") if target and report.builds else ()
    for gap in report.gaps:
        lines += screen.paragraph(f"Not checked: {gap}.", "  ", "    ")
    if "compute capability" in " ".join(click.unstyle(" ".join(lines)).split()):
        lines += screen.paragraph(f"{GLOSSARY['compute capability']}.", "  ", "    ")
    if report.findings:
        lines.append(click.style(printable(f"  More: {screen.program} why {report.findings[0].code}"), dim=True))
    return "\n".join(lines).strip("\n")


def _headline(screen: Screen, report: LintReport) -> list[str]:
    if not report.recognised:
        return screen.paragraph("No recipe was recognised.", bold=True)
    if report.findings:
        return []
    if not report.jobs and not any(build.version for build in report.builds):
        why = (
            "which release of the framework it gets is not known"
            if report.builds
            else "no framework that cudamend knows is installed"
        )
        return screen.paragraph(f"Whether this can use a GPU cannot be told: {why}.", bold=True)
    scope = " in what could be checked" if report.gaps else ""
    if supplied := list(dict.fromkeys(part for build in report.builds for part in build.from_system)):
        scope += f", provided that the system supplies {all_of(supplied)}"
    return screen.paragraph(f"{screen.sign('info')} No error found{scope}.", fg="green", bold=True)


def _place(item: Evidence) -> str:
    return printable(item.source if item.line is None else f"{item.source}:{item.line}")


def _finding(screen: Screen, finding: Finding, shown: set[Remedy]) -> Iterator[str]:
    yield from screen.finding_heading(finding, finding.summary)
    margin = max((len(_place(item)) for item in finding.evidence), default=0)
    for item in finding.evidence:
        quote = printable(item.text if len(item.text) <= 100 or item.line is None else item.text[:97] + "...")
        yield f"    {_place(item):>{margin}} {screen.sign('bar')} {quote}"
    fresh = [remedy for remedy in finding.remedies if remedy not in shown]
    repeated = any(isinstance(remedy, RecipeChange) for remedy in finding.remedies if remedy in shown)
    yield from ("", *screen.paragraph("Fix: the change above cures this too.", "  ")) if repeated else ()
    for number, remedy in enumerate(fresh, repeated):
        yield from _remedy(screen, "Else" if number else "Fix", remedy)
    shown.update(fresh)


def _remedy(screen: Screen, label: str, remedy: Remedy) -> Iterator[str]:
    if not isinstance(remedy, RecipeChange):
        yield from screen.remedy(label, remedy)
        return
    yield from ("", *screen.paragraph(f"{label}: {lowered(remedy.summary)}", "  ", "    "))
    for edit in remedy.edits:
        new = edit.new.split("\n")
        yield click.style(printable(f"    {edit.source}:{edit.line}"), dim=True)
        if edit.old not in new:
            yield click.style(f"    - {_line(edit.old)}", fg="red")
        for line in new:
            yield f"      {_line(line)}" if line == edit.old else click.style(f"    + {_line(line)}", fg="green")


def _line(line: str) -> str:
    return printable(line.expandtabs(4))


def _build_in_words(build: PredictedBuild, hardware: Stack) -> str:
    title = f"{FRAMEWORKS[build.framework].title} {build.version or 'in a version that is not known'}"
    sentence = f"{'This folder' if build.source == '.' else build.source} gives {title}" + (
        f" on Python {build.python}" if build.python else ""
    )
    if build.cuda is None:
        return sentence + (", which runs on the CPU only." if build.cpu_only else ".")
    needs = [f"{' and '.join(build.from_system)} from the system"] if build.from_system else []
    if not hardware.driver.version and build.lowest_driver:
        needs.append(f"driver {build.lowest_driver} or later")
    if not hardware.gpus and build.capabilities:
        needs.append(f"a GPU of compute capability {_span(build.capabilities)}")
    slow = f" It reaches {_span(build.through_ptx)} after a slow first start." if build.through_ptx else ""
    wanted = f" It needs {', and '.join(needs)}." if needs else ""
    return f"{sentence}, for CUDA {build.cuda}.{wanted}{'' if hardware.gpus else slow}"


def _span(capabilities: tuple[str, ...]) -> str:
    ends = dict.fromkeys((capabilities[0], capabilities[-1]))
    return " to ".join(f"{end} ({EXAMPLES[end]})" for end in ends)


def annotations(report: LintReport) -> Iterator[str]:
    """Yield a GitHub annotation for each finding. For a notebook, the text names the cell and its line."""
    for finding in report.findings:
        item = finding.evidence[0]
        cell = re.fullmatch(r"(.*) (cell \d+)", item.source)
        place = {"file": cell[1] if cell else item.source, "line": None if cell else item.line, "title": finding.code}
        lines = [f"{cell[2]}, line {item.line}: {finding.summary}" if cell else finding.summary]
        for remedy in finding.remedies[:1]:
            lines += [f"Fix: {remedy.summary}", *remedy.commands]
        keys = ",".join(f"{key}={_escaped(str(value), '%:,')}" for key, value in place.items() if value)
        yield f"::{finding.severity} {keys}::{'%0A'.join(_escaped(line, '%') for line in lines)}"


def _escaped(text: str, special: str) -> str:
    return "".join(f"%{ord(char):02X}" if char in special else char for char in printable(text))


def for_github(screen: Screen, report: LintReport, hardware: Stack) -> str:
    """Render the text and the annotations. A quoted line of the recipe must not pass for a workflow command."""
    safe = re.sub(r"^((?:\s|\x1b\[[\d;]*m)*):(?=:)", r"\1: ", text(screen, report, hardware), flags=re.MULTILINE)
    return "\n".join([safe.replace("##[", "## ["), *annotations(report)])
