"""`cudamend setup` from start to end: choose, explain, ask, and build or write."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple, Protocol

from msgspec import structs

from cudamend.commands.fix.command import Conversation
from cudamend.commands.setup import reasons
from cudamend.commands.setup.build import build, make_sure_it_is_free
from cudamend.commands.setup.order import Order, advice_on, names_a_folder, read_order
from cudamend.commands.setup.project import command as for_project
from cudamend.commands.setup.project import compilers, conda
from cudamend.commands.setup.project.solver import ProjectChooser, ProjectDesign
from cudamend.commands.setup.records import SetupOptions, SetupReport
from cudamend.commands.setup.solver import Chooser, Design, NothingFits
from cudamend.commands.setup.target import chooser_for, hardware_for
from cudamend.index.resolve import Unresolvable
from cudamend.installers import recipe_writer
from cudamend.installers.apply import FAILURES, in_words
from cudamend.model.report import InputError
from cudamend.model.stack import Stack
from cudamend.planner.compiled.search import rejects_gpu
from cudamend.planner.repair import describe
from cudamend.planner.repair.plan import Plan, PlanStep
from cudamend.planner.repair.versions import name_of
from cudamend.reporting import report_on
from cudamend.sources.machine.reader import Machine
from cudamend.sources.project.reader import Project, read_project
from cudamend.tfod import setup as tfod


class SetupConversation(Conversation, Protocol):
    def show_choice(self, report: SetupReport) -> None: ...


class _Chosen(NamedTuple):
    report: SetupReport
    order: Order
    design: Design
    for_project: ProjectDesign | None = None


_NOTHING = SetupReport(recognised=True, findings=(), unexplained=(), other_machines=(), stack={}, result="failed")


def setup(
    options: SetupOptions, user: SetupConversation, environ: Mapping[str, str] = os.environ, root: Path = Path("/")
) -> tuple[SetupReport, Stack | None]:
    """Run `setup`. Return the report and, if an environment was built for a GPU, its Stack."""
    folder = options.environment
    if options.emit is None:
        make_sure_it_is_free(folder)
    elif options.folder and os.path.lexists(file := folder / recipe_writer.WRITERS[options.emit][0]):
        raise InputError(f"{file} exists, and is left alone")
    project = _project(options)
    order = read_order(() if project else options.requirements, Stack(), options.cpu)
    order = order._replace(source=tfod.checked_source(order.tfod, options.source, options.emit, environ))
    order = order._replace(with_windows=order.tfod and not options.emit and tfod.can_open_windows())
    order = order._replace(hardware=hardware_for(options, environ, root))
    chooser = chooser_for(options, order.hardware, environ, user.say, keeps_pages=project is not None)
    report = _NOTHING
    try:
        chosen = (
            _for_project(project, order, chooser, options, user, environ)
            if project
            else _for_packages(order, chooser, options)
        )
        if isinstance(chosen, SetupReport):
            return chosen, None
        report, order, design, found = chosen
        user.show_choice(report)
        report = structs.replace(report, notes=(*filter(None, [design.plan.caution]), *report.notes))
        if options.emit:
            return _write(options, order, design, report), None
        user.show_plan(_with_python_step(design, folder))
        if options.dry_run or not user.agrees("Build it?"):
            return structs.replace(report, result="planned" if options.dry_run else "declined"), None
        if project and found:
            proof = for_project.build_and_prove(project, found, options, environ, user, root)
            lock = str(folder / for_project.LOCK)
            report = structs.replace(
                report, entries=proof.entries, packages=proof.packages, problems=proof.notes, lock=lock
            )
        else:
            build(order, design, folder, environ, user, root)
    except FAILURES as error:
        problem = f"{in_words(error)}. Nothing was left behind"
        return structs.replace(report, result="failed", reasons=(), problems=(problem,)), None
    return _built(report, order, options, environ, root)


def _for_packages(order: Order, chooser: Chooser, options: SetupOptions) -> _Chosen | SetupReport:
    """Return the choice, or the report of why there is none."""
    order = chooser.with_implied(order)
    if not order.frameworks:
        raise InputError(f"none of these is, or needs, a framework that cudamend knows; {advice_on(order)}")
    if hopeless := [why for text in order.others if (why := rejects_gpu(name_of(text), order.hardware))]:
        return structs.replace(_NOTHING, problems=tuple(hopeless))
    try:
        design = chooser.choose(order if options.emit else order._replace(others=(*order.others, "pip")))
    except NothingFits as failure:
        conflict = tuple(reasons.explain_conflict(order, chooser, failure, options.torch_index))
        problem = f"nothing fits {reasons.hardware_in_words(order)}"
        return structs.replace(_NOTHING, problems=(problem,), reasons=conflict)
    return _Chosen(_report_of_choice(options, order, design), order, design)


def _project(options: SetupOptions) -> Project | None:
    """Return the project, if a folder or a recipe is named."""
    folders = [Path(text) for text in options.requirements if names_a_folder(text)]
    if not (folders or options.recipes):
        if options.change_versions:
            raise InputError("--change-versions is for a project's pins; name its folder, or a file with -r")
        return None
    if len(options.requirements) > len(folders[:1]):
        raise InputError("name one project's folder, or packages, but not both")
    if folders and not folders[0].is_dir():
        advice = "; name a recipe with -r" if folders[0].exists() else ""
        raise InputError(f"{folders[0]} is not a folder{advice}")
    return read_project(folders[0] if folders else options.recipes[0].parent, tuple(options.recipes))


def _for_project(
    project: Project, order: Order, chooser: Chooser, options: SetupOptions, user: SetupConversation,
    environ: Mapping[str, str],
) -> _Chosen | SetupReport:  # fmt: skip
    """Return the choice, or the report of why there is none."""
    try:
        found = ProjectChooser(project, order, chooser, user.say, environ).choose()
        order, design = found.order, found.design
        if not options.emit:
            found = found._replace(
                programs=conda.programs(project.declared, found.context),
                compilers=compilers.planned(design.plan, found.context) if project.code.compiling else None,
            )
            design = design._replace(plan=for_project.whole_plan(project, found))
    except (NothingFits, Unresolvable) as failure:
        problem = f"no environment was found in which this project runs on {reasons.hardware_in_words(order)}"
        return structs.replace(_NOTHING, problems=(problem,), reasons=(str(failure),))
    report = _report_of_choice(options, order, design)
    report = structs.replace(
        report,
        reasons=(for_project.read_in_words(project), *found.reasons),
        notes=(
            *reasons.what_to_expect(order, design.plan.packages.choices),
            *for_project.what_to_expect(project, found),
        ),
        departures=found.departures,
    )
    if found.departures and not options.change_versions:
        problem = "its pins cannot all be kept here. To allow these departures, run this again with --change-versions"
        return structs.replace(report, problems=(problem,), reasons=found.departures)
    return _Chosen(report, order, design, found._replace(design=design))


def _built(
    report: SetupReport, order: Order, options: SetupOptions, environ: Mapping[str, str], root: Path
) -> tuple[SetupReport, Stack | None]:
    folder = options.environment
    report = structs.replace(report, result="built", folder=str(folder))
    if options.cpu:
        return report, None
    stack = Machine(str(folder), root, environ, order.hardware if options.gpu or options.driver else None).stack()
    return structs.replace(report, **structs.asdict(report_on(stack))), stack


def _report_of_choice(options: SetupOptions, order: Order, design: Design) -> SetupReport:
    choices = design.plan.packages.choices
    python_is_fixed = bool(options.python) or options.emit == "colab"
    of_the_api = tfod.what_to_expect(design.plan, set(map(name_of, order.others)), order.source, options.emit)
    return structs.replace(
        _NOTHING,
        chosen=f"{describe.builds(choices)}, on Python {design.python.version.series}, for "
        f"{reasons.hardware_in_words(order)}",
        reasons=tuple(reasons.explain_choice(order, design, options.torch_index, python_is_fixed)),
        notes=(*reasons.what_to_expect(order, choices), *reasons.without_wheels(order, design), *of_the_api),
        python=str(design.python.version),
        packages=design.plan.versions | tfod.packages(design.plan),
        steps=design.plan.steps,
    )


def _with_python_step(design: Design, folder: Path) -> Plan:
    python = design.python
    source = python.path or "one that uv downloads from its makers' builds, and keeps in its own folder"
    step = PlanStep(summary=f"Make a virtual environment in {folder}, from {source}", reason="You asked for it")
    return design.plan._replace(steps=(step, *design.plan.steps))


def _write(options: SetupOptions, order: Order, design: Design, report: SetupReport) -> SetupReport:
    name, writer = recipe_writer.WRITERS[options.emit or ""]
    text = writer(design.plan, design.python.version.series, reasons.hardware_in_words(order))
    if options.folder and not options.dry_run:
        options.folder.mkdir(parents=True, exist_ok=True)
        with (options.folder / name).open("x", encoding="utf-8", newline="\n") as file:
            file.write(text)
        report = structs.replace(report, folder=str(options.folder.absolute()))
    return structs.replace(report, result="written", recipe=text)
