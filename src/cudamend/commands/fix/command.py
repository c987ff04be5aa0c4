"""`cudamend fix` from start to end: examine, plan, ask, carry out."""

import hashlib
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import msgspec
from msgspec import structs

from cudamend.commands.fix import managers
from cudamend.commands.fix.managers import Repair
from cudamend.commands.fix.project_pins import contradicted
from cudamend.engine.diagnose import diagnose
from cudamend.findings.compilers.failed_build import FailedBuild
from cudamend.findings.facts import MissingName, StatedRequirement
from cudamend.findings.fault import Diagnosis, Fault
from cudamend.findings.packages.mixed_files import REPAIR_INTERRUPTED
from cudamend.frameworks import FRAMEWORKS, providing
from cudamend.installers import transaction
from cudamend.installers.apply import FAILURES, AfterRepair, carry_out, in_words
from cudamend.installers.home import Home, RepairError, homes, locked, writable_home
from cudamend.installers.journal import folders_in
from cudamend.installers.staging import Progress
from cudamend.model.actions import FIX_FROM_LOG
from cudamend.model.causes import NO_USABLE_GPU
from cudamend.model.failure import Missing
from cudamend.model.merge import EXAMINED_MACHINE
from cudamend.model.report import Finding, InputError, Report
from cudamend.model.stack import Stack
from cudamend.planner.repair.errors import errors, repairable
from cudamend.planner.repair.plan import Plan, PlanStep
from cudamend.planner.repair.planner import Planner
from cudamend.reporting import report_on
from cudamend.sources.log import files, reader
from cudamend.sources.machine.lookups import with_lookups
from cudamend.sources.machine.project import project_of
from cudamend.sources.machine.reader import Machine
from cudamend.sources.machine.repairs import UNFINISHED
from cudamend.system import native
from cudamend.system.files import existing_parent, text_of
from cudamend.tfod.plan import installed_api

_FromLog = Sequence[tuple[Diagnosis, Stack]]  # what the logs show, each with the Stack that it was found in
Result = Literal["unchanged", "planned", "declined", "repaired", "failed"]
# What a log can show of this environment that its files do not.
_ONLY_IN_LOGS = ("gpu-memory-reserved", "gpu-out-of-memory", "host-out-of-memory", "code-or-data", "compiler-tools",
                 "build-failed", "dependency-mismatch", "companion-mismatch")  # fmt: skip


class FixReport(Report, frozen=True, kw_only=True):
    """The result of `fix`. `findings` are those that remain when the command ends."""

    result: Result
    steps: tuple[PlanStep, ...] = ()
    withheld: tuple[PlanStep, ...] = ()  # the plan that --change-versions would allow
    notes: tuple[str, ...] = ()
    imports: tuple[str, ...] = ()  # the modules that are imported before and after; losing one undoes the repair
    edit: tuple[str, ...] = ()  # the change to the project's pyproject.toml, as the lines of a diff
    problems: tuple[str, ...] = ()  # why an error is not repaired, or why the repair failed
    cured: tuple[str, ...] = ()  # the summaries of the errors that stood before the repair, and stand no more
    plan_id: str = ""  # the same for the same plan, which `--plan` then accepts

    @property
    def lacks_only_a_gpu(self) -> bool:
        causes = {finding.cause for finding in self.findings if finding.severity == "error" and not finding.alternative}
        return bool(causes) and causes <= set(NO_USABLE_GPU) and not self.problems

    @property
    def repair_in_words(self) -> str:
        if self.lacks_only_a_gpu:
            return "The environment is repaired. What is left is that no GPU can be used here."
        return "The changes are made, but they do not cure everything." if self.exit_code else "Repaired."

    @property
    def exit_code(self) -> int:
        return 1 if self.problems or self.result in ("planned", "declined") else super().exit_code


class Conversation(Progress, Protocol):
    def show_plan(self, plan: Plan) -> None: ...

    def agrees(self, question: str) -> bool: ...


class FixOptions(NamedTuple):
    logs: Sequence[files.Content] = ()
    change_versions: bool = False
    dry_run: bool = False
    torch_index: bool = True
    accepted: Sequence[str] = ()  # the plan_id of each plan that the user has agreed to beforehand


def plan_id(*contents: object) -> str:
    return hashlib.sha256(msgspec.json.encode(contents, enc_hook=str)).hexdigest()[:16]


def _id_of(plan: Plan, machine: Machine) -> str:
    wheels = sorted(f"{wheel.name}=={wheel.version}" for wheel in plan.wheels)
    return plan_id(machine.python, plan.steps, plan.edit, plan.caution, wheels) if plan.steps else ""


def fix(machine: Machine, options: FixOptions, user: Conversation) -> tuple[FixReport, Stack]:
    stack = machine.stack()
    if machine.interpreter is None:
        raise InputError(stack.inspection.gaps[0] if stack.inspection else "")
    cut_short = [home for home in homes(machine.interpreter) if _has_unfinished(home)]
    has_framework = any(providing(package.name) for package in stack.packages) or stack.running
    if not (cut_short or options.logs or (has_framework and repairable(stack))):
        return _report(stack, "unchanged"), stack
    try:
        if options.dry_run and any(found.fault is REPAIR_INTERRUPTED for found in diagnose(stack)):
            raise RepairError("an earlier repair was cut short; without --dry-run it is taken back first")
        for home in () if options.dry_run else cut_short:
            with locked(home.journals, lambda: user.say("Waiting for another run of cudamend")):
                if transaction.recover(home.journals):
                    user.say("An earlier repair was cut short, and has been taken back")
            machine = machine.again()
        return _plan_and_repair(machine, options, user)
    except FAILURES as error:
        stack = machine.again().stack()
        return structs.replace(_report(stack, "failed"), problems=(in_words(error),)), stack


def _has_unfinished(home: Home) -> bool:
    unfinished = any(folder.name.endswith(UNFINISHED) for folder in folders_in(home.journals))
    return unfinished or (home.journals / "lock").exists()


def _plan_and_repair(machine: Machine, options: FixOptions, user: Conversation) -> tuple[FixReport, Stack]:
    """Plan, ask, and repair. No lock is held while the user reads, so a plan that went stale is made again."""
    assert machine.interpreter
    stack, fingerprint = machine.stack(), _fingerprint(machine)
    from_log = _log_diagnoses(stack, options.logs, machine)
    try:
        home, refusal = writable_home(machine.interpreter), None
    except RepairError as error:
        home, refusal = homes(machine.interpreter)[0], error
    new_planner = partial(Planner, machine, home.site, from_log, installed_api(stack), options.torch_index, user.say)
    planner = new_planner()

    def planned(change_versions: bool) -> Repair:
        def by_conda() -> Plan:
            return new_planner(drives_conda=True).plan(change_versions)

        found = managers.with_conda(planner.plan(change_versions), machine, by_conda, user.say)
        return found._replace(plan=_with_warnings(found.plan, home, machine))

    repair = managers.with_project(planned(options.change_versions), machine, user.say)
    plan = repair.plan
    fuller = managers.with_project(planned(True), machine, user.say).plan if plan.holds_back else plan
    withheld = fuller.steps if any(step.changes_version for step in fuller.steps) and fuller is not plan else ()
    problems = plan.obstacles if withheld else fuller.obstacles
    others = reader.read([stack, *options.logs]).other_machines if options.logs else ()
    elsewhere = any(place.source == EXAMINED_MACHINE for place in others)
    log_notes = _log_notes(options.logs, from_log, plan, elsewhere)

    def report(stack: Stack, result: Result, still_open: _FromLog, *more: str) -> FixReport:
        found = _report(stack, result, () if elsewhere else still_open)
        found, notes = (
            structs.replace(found, imports=plan.imports, edit=(plan if plan.steps else fuller).edit),
            tuple(dict.fromkeys((*plan.all_notes, *(fuller.all_notes if plan.holds_back else ()), *log_notes))),
        )
        found = structs.replace(found, plan_id=_id_of(plan, machine))
        return structs.replace(found, steps=plan.steps, withheld=withheld, notes=notes, problems=(*problems, *more))

    if not plan.steps:
        return report(stack, "unchanged", _uncured(from_log, plan)), stack
    if refusal:
        raise refusal
    agreed = False
    while not agreed:
        user.show_plan(plan._replace(notes=plan.notes + log_notes))
        if options.dry_run or not (
            _id_of(plan, machine) in options.accepted if options.accepted else user.agrees("Make these changes?")
        ):
            return report(stack, "planned" if options.dry_run else "declined", from_log), stack
        repair, agreed = managers.after_consent(repair, user.say)
        plan = repair.plan
    with locked(home.journals, lambda: user.say("Waiting for another run of cudamend")):
        transaction.recover(home.journals)
        fresh = _fingerprint(machine) == fingerprint
        outcome = carry_out(plan, machine, home, user, repair.project, repair.conda) if fresh else None
    if outcome is None:
        user.say("The environment has changed meanwhile, so it is examined again")
        return _plan_and_repair(machine.again(), options, user)
    after = outcome.machine.stack()
    repaired = report(
        after, "repaired", _uncured(from_log, plan), *_failed_startups(outcome, after), *outcome.failed_imports
    )
    cured = (*_cured(stack, after), *_cured_names(plan))
    # An environment without a framework is recognised by the log that it answers.
    return structs.replace(repaired, cured=cured, recognised=repaired.recognised or bool(plan.cures)), after


def _cured(before: Stack, after: Stack) -> tuple[str, ...]:
    left = {(error.fault, error.subject) for error in repairable(after)}
    gone = (error for error in repairable(before) if (error.fault, error.subject) not in left)
    return tuple(dict.fromkeys(error.sentence for error in gone))


def _cured_names(plan: Plan) -> Iterator[str]:
    return (found.sentence for found in plan.cures if found.fact(MissingName).lookup)


def _failed_startups(outcome: AfterRepair, stack: Stack) -> Iterator[str]:
    for name, startup in outcome.startups.items():
        framework = FRAMEWORKS[name]
        if startup.error:
            yield f"{framework.title} still does not import: {startup.error}"
        elif startup.gpus == 0 and not errors(stack) and not framework.build(stack).cpu_only:
            hint = "`cudamend verify` looks further"
            yield f"{framework.title} still lists no GPU, for a reason that its files do not show; {hint}"


def _log_notes(logs: Sequence[files.Content], from_log: _FromLog, plan: Plan, elsewhere: bool) -> tuple[str, ...]:
    if plan.steps and plan.cures and elsewhere:
        return ("The log is from another machine, so this one may not have the fault that it shows",)
    if not logs or plan.steps:
        return ()
    if plan.cures:
        return ("The cure for what the log shows is in place already",)
    if elsewhere:
        return ("The log is from another machine, and nothing in it can be repaired here; `cudamend explain` reads it",)
    nothing = "cudamend finds no fault of this environment in the log. If the job still fails, explain its new log"
    return () if from_log or plan.holds_back else (nothing,)


def _fingerprint(machine: Machine) -> list[object]:
    """Return a value that changes whenever a package or the project does, or a repair is made or undone."""
    python = machine.interpreter
    assert python
    sites = (*python.path, python.site, python.user_site or python.site)
    packages = [sorted(Path(site).glob("*-info")) for site in sites]
    finished = [folder for home in homes(python) for folder in folders_in(home.journals) if folder.name.isdigit()]
    project = project_of(python.prefix, machine.environ)
    return [packages, finished, project and [text_of(file) for file in (project.file, project.lock)]]


def _log_diagnoses(stack: Stack, logs: Sequence[files.Content], machine: Machine) -> _FromLog:
    """Diagnose what only the logs show. They are also read without the machine, whose errors could mask theirs."""
    found: dict[Fault, tuple[Diagnosis, Stack]] = {}
    outdated: set[Missing | None] = set()
    known = {diagnosis.fault for diagnosis in diagnose(stack) if diagnosis.severity == "error"}
    for contents in ([stack, *logs], logs) if logs else ():
        read = reader.read(contents).stack
        read = with_lookups(read, machine.environ) if contents is not logs else read
        for diagnosis in diagnose(read):
            name = diagnosis.fact(MissingName)
            if name.lookup and name.lookup.is_outdated:
                outdated.add(name.missing)
            in_log = diagnosis.explains or name.missing or diagnosis.fact(StatedRequirement).name
            in_log = in_log or diagnosis.fact(FailedBuild).package
            shown = in_log and diagnosis.severity != "info" and diagnosis.fault not in known
            shown = shown and name.missing not in outdated
            if shown and diagnosis.cause in _ONLY_IN_LOGS:
                found.setdefault(diagnosis.fault, (diagnosis, read))
    return list(found.values())


def _uncured(from_log: _FromLog, plan: Plan) -> _FromLog:
    """Return the logs' diagnoses that the plan leaves open. Curing a symptom closes all of its explanations."""
    explained = [symptom.origin for cured in plan.cures for symptom in cured.explains]
    left = [pair for pair in from_log if pair[0] not in plan.cures]
    return [pair for pair in left if not any(symptom.origin in explained for symptom in pair[0].explains)]


def _with_warnings(plan: Plan, home: Home, machine: Machine) -> Plan:
    folders = dict.fromkeys([Path.cwd(), home.base.parent])
    project = project_of(machine.interpreter.prefix, machine.environ) if machine.interpreter else None
    own = (project.file, project.lock) if project else ()  # these are edited, or have a note of their own
    notes = [*contradicted(plan.packages.versions, folders, own), *plan.notes]
    if plan.steps and native.is_root() and (owner := existing_parent(home.site).stat().st_uid) != 0:
        notes.append(f"This environment belongs to user {owner}, who could not change or undo what root puts there")
    return plan._replace(notes=tuple(notes))


def _without_this_command(finding: Finding) -> Finding:
    """Drop the advice to run `fix --from`, which the user has just followed."""
    others = (one for one in finding.remedies if not any(FIX_FROM_LOG in command for command in one.commands))
    return structs.replace(finding, remedies=tuple(others))


def _report(stack: Stack, result: Result, from_log: _FromLog = ()) -> FixReport:
    report = report_on(stack)
    open_in_log = [
        _without_this_command(finding)
        for diagnosis, log in from_log
        for finding in report_on(log).findings
        if finding.code == diagnosis.fault.code and not finding.alternative
    ]
    findings = tuple(sorted([*report.findings, *open_in_log], key=lambda finding: finding.severity != "error"))
    return FixReport(**structs.asdict(structs.replace(report, findings=findings)), result=result)
