"""Plans the least change that clears every error: libraries on the disk first, then new ones, then another build."""

import platform
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import islice
from pathlib import Path

from msgspec import structs
from packaging.requirements import Requirement

from cudamend import frameworks
from cudamend.catalog import gpus
from cudamend.engine import simulate
from cudamend.findings.fault import Diagnosis
from cudamend.findings.libraries.cudnn import CUDNN_DROPPED_GPU
from cudamend.frameworks import FRAMEWORKS, Framework
from cudamend.index.resolve import IndexUnreachable, Target, Unresolvable
from cudamend.model.changes import Change, RemovePackage, SetPackage
from cudamend.model.goals import Default
from cudamend.model.stack import Stack
from cudamend.model.version import Version
from cudamend.planner.builds import candidates
from cudamend.planner.compiled.c_compiler import with_c_compiler
from cudamend.planner.compiled.describe import with_add_on_steps
from cudamend.planner.compiled.packages import demand, framework_of, host_for, plan_with_add_ons
from cudamend.planner.compiled.search import AddOnSearch, rejects_gpu
from cudamend.planner.nvidia import provided
from cudamend.planner.repair import describe
from cudamend.planner.repair.application import Application
from cudamend.planner.repair.builds import Choice, alternatives, nearest_sets
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.dependents import modules_at_risk
from cudamend.planner.repair.errors import is_about_packages, loading_errors, repairable
from cudamend.planner.repair.goals import Demands, Wanted, demands_of
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.library_steps import LibrarySteps
from cudamend.planner.repair.missing_names import NameSearch
from cudamend.planner.repair.packages import PackagePlan
from cudamend.planner.repair.plan import Plan
from cudamend.planner.repair.versions import allows, name_of
from cudamend.sources.machine.reader import Machine
from cudamend.sources.machine.repairs import Arrangement
from cudamend.sources.machine.requirements import declarations
from cudamend.sources.names.files import Files
from cudamend.sources.names.modules import Modules
from cudamend.system import native

_BUILDS_TRIED = 10


def this_system(python: Version) -> Target:
    if native.NAME == "windows":
        return Target(python, "aarch64" if platform.machine() == "ARM64" else "x86_64", windows=True)
    library, glibc = platform.libc_ver()
    return Target(python, platform.machine(), Version(glibc) if library == "glibc" else None)


def rules_pass(stack: Stack, packages: PackagePlan, must_clear: Sequence[Diagnosis]) -> bool:
    """Whether these errors are gone, and none is new, on the Stack that the packages and libraries would leave."""
    rebuilt = {name for choice in packages.choices for name in (choice.name, *choice.framework.distributions)}
    shared: list[Change] = [
        SetPackage(name, Version(version)) if version else RemovePackage(name)
        for name, version in packages.versions.items()
        if name not in rebuilt and not frameworks.providing(name)
    ]
    before, faults = simulate.baseline(stack), {diagnosis.fault for diagnosis in must_clear}
    for choice in packages.choices or (None,):
        changes = list(shared)
        if choice:
            release, variant = choice.release, choice.variant
            label = choice.framework.distribution(release, variant)[1] if release and variant else ""
            own = provided(variant.cuda, variant.cudnn) if variant else ()
            changes = [SetPackage(choice.name, choice.version, label), *shared, *own]
        after = simulate.errors(simulate.apply(stack, changes))
        if after & faults or not after <= before:
            return False
    return True


class Planner:
    def __init__(
        self,
        machine: Machine,
        site: Path,
        from_log: Sequence[tuple[Diagnosis, Stack]] = (),
        application: Application | None = None,
        torch_index: bool = True,
        tell: Callable[[str], None] = lambda _: None,
        drives_conda: bool = False,
    ) -> None:
        assert machine.interpreter
        found = machine.interpreter
        self._machine, self._from_log, self._stack = machine, from_log, machine.stack()
        inventory = Inventory(found.path, found.prefix, machine.root, drives_conda)
        target = this_system(Version(found.version))
        # `tell` is cached so that nothing is said twice when a second plan is made for --change-versions.
        tell = cache(tell)
        self._context = Context(
            self._stack, inventory, target, machine.environ, site, found.prefix, torch_index, tell, found.executable
        )
        self._add_ons = AddOnSearch(self._context, machine)
        self._errors, self._application = repairable(self._stack), application
        self._libraries = LibrarySteps(machine, self._context)
        self._names = NameSearch(self._context, found.path)

    def plan(self, change_versions: bool) -> Plan:
        obstacles: list[str] = []
        for demands in self._alternative_demands(change_versions):
            for packages in self._package_plans(demands, change_versions, obstacles):
                try:
                    partial = len(packages.choices) < len(demands.rebuild) or packages.strands_add_on
                    holds_back = bool(partial or self._hosts_to_move(demands)) and not change_versions
                    return self._completed(packages, demands)._replace(holds_back=holds_back)
                except Unresolvable as error:
                    obstacles.append(f"{describe.builds(packages.choices)}: {describe.one_line(error)}")
            if not obstacles and not demands.add_ons:
                break
        demands = self._demands()
        # An add-on's own obstacle says more than those of the other builds that were tried for its sake.
        del obstacles[0 if demands.misfits and not (demands.rebuild or demands.requirements) else 2 :]
        plan = self._without_other_build(demands, change_versions, obstacles) or self._completed(PackagePlan(), demands)
        might_move = demands.rebuild or demands.requirements or self._hosts_to_move(demands)
        holds_back = bool(might_move and not change_versions)
        return plan._replace(obstacles=(*dict.fromkeys(obstacles), *plan.obstacles), holds_back=holds_back)

    def _without_other_build(self, demands: Demands, change_versions: bool, obstacles: list[str]) -> Plan | None:
        """Mend the dependencies of a framework that stays, since no other build of it can be had."""
        mended = [found for found in demands.answered if found.cause == "dependency-mismatch"]
        reasons = {found.sentence for found in mended}
        asked = {text: wanted for text, wanted in demands.requirements.items() if wanted.reason in reasons}
        if any(frameworks.providing(name_of(text)) for text in asked):
            return None
        rest = Demands(requirements=asked, answered=mended, names=demands.names)
        for packages in self._package_plans(rest, change_versions, obstacles) if demands.rebuild and asked else ():
            with suppress(Unresolvable):
                return self._completed(packages, rest)
        return None

    def _demands(self) -> Demands:
        demands = demands_of(self._stack, self._errors, self._from_log, self._application)
        self._restore_declared_wheels(demands)
        self._names.settle(demands)
        for name, reason in demands.add_ons.items():
            host = host_for(self._context, framework_of(self._context, name))
            if host and host.framework.name not in demands.rebuild:
                try:
                    demand(demands, self._add_ons.choose(name, "", host), reason, self._context)
                except Unresolvable as error:
                    demands.misfits[name] = describe.one_line(error)
        return demands

    def _hosts_to_move(self, demands: Demands) -> dict[str, str]:
        """Return the frameworks of which another build might serve an add-on that nothing else can mend."""
        inventory = self._context.inventory
        movable = (name for name in demands.misfits if inventory.from_index(inventory.copies[name][0]))
        movable = (name for name in movable if not rejects_gpu(name, self._stack))
        return {framework_of(self._context, name).name: demands.add_ons[name] for name in movable}

    def _alternative_demands(self, change_versions: bool) -> Iterator[Demands]:
        """Yield the demands to try: first to fix a framework's dependency, then to change the framework's version."""
        if change_versions and (hosts := self._hosts_to_move(first := self._demands())):
            # What was found for the present build is searched again, for each new one.
            moved = demands_of(self._stack, self._errors, self._from_log, self._application)
            self._names.settle(moved)
            yield replace(moved, rebuild=hosts | first.rebuild, cannot_run={*hosts, *first.cannot_run})
        demands = self._demands()
        mismatched = {
            framework.name: found.sentence
            for found in self._errors
            if (framework := FRAMEWORKS.get(found.subject or "")) and found in demands.answered
            if found.cause == "dependency-mismatch" and framework.build(self._stack).cuda
        }
        moving = replace(demands, rebuild=mismatched | demands.rebuild, cannot_run={*mismatched, *demands.cannot_run})
        yield demands
        if change_versions and mismatched.keys() - demands.rebuild.keys():
            yield moving

    def _restore_declared_wheels(self, demands: Demands) -> None:
        """Demand the NVIDIA wheels that a failing framework declares, or another build if cuDNN dropped the GPU."""
        context = self._context
        for name, best in self._libraries.best_stacks.items():
            left = loading_errors(best, name)
            if left and FRAMEWORKS[name].bundles_libraries and name not in demands.rebuild:
                if any(diagnosis.fault is CUDNN_DROPPED_GPU for diagnosis in left):
                    demands.rebuild[name] = left[0].sentence
                    demands.cannot_run.add(name)
                    continue
                for copy in context.inventory.copies.get(name, [])[:1]:
                    for needs in declarations(copy, str(context.target.python), ("nvidia-", "cuda-toolkit")):
                        demands.requirements[str(needs)] = Wanted(name, left[0].sentence)

    def _package_plans(self, demands: Demands, change_versions: bool, obstacles: list[str]) -> Iterator[PackagePlan]:
        options = [self._builds(FRAMEWORKS[name], demands, change_versions, obstacles) for name in demands.rebuild]
        stuck = {name for name, builds in zip(demands.rebuild, options, strict=True) if not builds}
        of_stuck = {name for name in demands.reinstall if (owner := frameworks.providing(name)) and owner.name in stuck}
        demands.reinstall = {name: why for name, why in demands.reinstall.items() if name not in of_stuck}
        given_up = [one.answers for one in demands.requirements.values() if one.asker in stuck]
        demands.answered = [one for one in demands.answered if not (one in given_up and one in demands.names.values())]
        demands.requirements = {text: one for text, one in demands.requirements.items() if one.asker not in stuck}
        if not (any(options) or demands.requirements or demands.reinstall or demands.replacements):
            return
        stuck |= demands.misfits.keys()
        answered = (found for found in self._errors if found in demands.answered and found.subject not in stuck)
        must_clear = [found for found in answered if is_about_packages(found)]
        own_index_is_down = False
        last_resorts = []  # a build that costs an add-on comes after those that keep it
        for choices in islice(nearest_sets(list(filter(None, options))), _BUILDS_TRIED):
            own_index = any(choice.backend for choice in choices)
            if own_index and own_index_is_down:
                continue
            where = "PyTorch's own index" if own_index else "your package index"
            self._context.tell(f"Resolving {describe.builds(choices)} on {where}")
            try:
                packages = plan_with_add_ons(self._add_ons, choices, demands)
            except Unresolvable as error:
                obstacles.append(describe.conflict(error, choices, demands, self._libraries.installed))
                continue
            except IndexUnreachable:
                if not own_index:
                    raise
                own_index_is_down = True
                self._context.tell("PyTorch's own index cannot be reached, so its builds are passed over")
                continue
            if not change_versions and describe.version_changes(self._stack, packages):
                continue
            if not (packages.install or packages.remove or packages.add_ons):
                break
            if not rules_pass(self._stack, packages, must_clear):
                obstacles.append(f"{describe.builds(choices)}: the check would still find an error afterwards")
            elif packages.strands_add_on:
                last_resorts.append(packages)
            else:
                yield packages
        yield from last_resorts

    def _builds(
        self, framework: Framework, demands: Demands, change_versions: bool, obstacles: list[str]
    ) -> list[Choice]:
        if gpus.is_jetson(self._stack):
            obstacles.append(f"{framework.title}: a Jetson needs NVIDIA's own build for its JetPack")
            return []
        found = list(alternatives(self._context, framework, framework.name not in demands.cannot_run))
        python = self._context.target.python.series
        if not found:
            obstacle = f"No release of {framework.title} runs on this driver and GPU with Python {python}"
            obstacles.append(obstacle + _with_another_python(self._stack, framework))
        for text in demands.requirements:
            if found and framework.is_provided_by(name_of(text)):
                found = [choice for choice in found if allows(Requirement(text), str(choice.version))]
                if not found:
                    obstacles.append(
                        f"That takes {text}, of which no build runs on this driver and GPU with Python {python}"
                    )
        present = framework.version(self._stack)
        return [choice for choice in found if change_versions or present is None or choice.version == present.value]

    def _completed(self, packages: PackagePlan, demands: Demands) -> Plan:
        steps = tuple(describe.package_steps(self._context, packages, demands))
        notes = tuple(describe.casualties(packages))
        imports = modules_at_risk(self._context, packages)
        plan = self._libraries.added_to(Plan(packages, steps=steps, notes=notes, imports=imports), demands)
        plan = demands.application.added_to(plan, self._context) if demands.application else plan
        plan = with_add_on_steps(plan, self._context)._replace(wanted=tuple(demands.requirements))
        at_fault = {found.subject for found in self._errors if found.subject and self._stack.add_on(found.subject)}
        plan = plan._replace(mended=tuple(sorted(at_fault.intersection(packages.versions))))
        variables = self._new_variables(demands, packages)
        plan = with_c_compiler(plan, self._context, demands.c_compiler) if demands.c_compiler else plan
        answered = (found for found, _ in self._from_log if found in demands.answered)
        cures = tuple(found for found in answered if self._has_packages(found, demands, packages))
        steps = (*plan.steps, *describe.variable_steps(variables))
        names = tuple(lookup for lookup, found in demands.names.items() if found in cures)
        obstacles = (*plan.obstacles, *self._names.obstacles, *demands.misfits.values())
        failed = self._failed_modules([found for found in cures if found not in demands.names.values()])
        plan = plan._replace(failed_modules=failed, imports=tuple(dict.fromkeys((*plan.imports, *failed))))
        return plan._replace(
            variables=(*plan.variables, *variables), steps=steps, cures=cures, names=names, obstacles=obstacles
        )

    def _failed_modules(self, cures: Sequence[Diagnosis]) -> tuple[str, ...]:
        """Return the installed packages whose import failed in the logs that these cures answer."""
        endings = (log.ending for found, log in self._from_log if found in cures)
        raisers = {one.raised_in for one in endings if one and one.at_import and one.raised_in}
        assert self._machine.interpreter
        installed = Modules(Files(self._machine.interpreter.path))
        return tuple(sorted(name for name in raisers if name not in FRAMEWORKS and installed.exists(name)))

    def _new_variables(self, demands: Demands, packages: PackagePlan) -> dict[Default, str]:
        """Return the demanded defaults that the hook does not set yet, and whose packages are or will be installed."""
        return {
            default: found.sentence
            for default, found in demands.variables.items()
            if self._machine.arrangements.get(default.framework, Arrangement()).variables.get(default.variable)
            != default.value
            and self._has_packages(found, demands, packages)
        }

    def _has_packages(self, found: Diagnosis, demands: Demands, packages: PackagePlan) -> bool:
        asked = [text for text, wanted in demands.requirements.items() if wanted.answers == found]
        versions = {copy.name: copy.full_version for copy in self._context.inventory} | dict(packages.versions)
        return all(allows(Requirement(text), versions.get(name_of(text))) for text in asked)


def _with_another_python(stack: Stack, framework: Framework) -> str:
    any_python = structs.replace(stack, platform=structs.replace(stack.platform, python=None))
    for release, _ in candidates(any_python, framework, any_python=True):
        return f". {release.version} does with Python {release.python[1]}: `cudamend setup` builds such an environment"
    return ""
