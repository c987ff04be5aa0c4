"""Takes each installed framework through a workload."""

from collections.abc import Mapping
from itertools import groupby
from typing import Protocol

import msgspec

from cudamend.commands.verify import libraries
from cudamend.commands.verify.failures import StepFailure, explain, looks_like_reserved_memory
from cudamend.commands.verify.results import FrameworkResult, Status, StepResult, Verification
from cudamend.commands.verify.workloads import WITH_ADD_ONS, WORKLOADS, WorkloadStep, only_framework
from cudamend.engine.diagnose import diagnose
from cudamend.findings.libraries.predicted_loads import waits_for_call
from cudamend.findings.packages.cpu_builds import CPU_ONLY_PACKAGE
from cudamend.frameworks import FRAMEWORKS, GPU_PREFIXES, MEMORY_GROWTH, Framework, host_of
from cudamend.frameworks.compatibility import fit_of
from cudamend.model.stack import CompiledAddOn, Stack
from cudamend.sources.machine.interpreter import active_python
from cudamend.sources.workload.attempt import Attempt, Device, attempt

# How long a step may go without progress. TensorFlow warns that compiling from PTX "could take 30 minutes or longer".
SECONDS = 600
SECONDS_WITH_PTX = 3600
_CPU_BUILD = "a build without CUDA, beside one with it"
_PTX_CACHE = {"CUDA_CACHE_MAXSIZE": str(4 << 30)}  # the default is too small, so each step would compile again


class StepListener(Protocol):
    def framework(self, framework: Framework, compiles_ptx: bool) -> None: ...
    def working(self, step: str, text: str) -> None: ...
    def finished(self, steps: list[StepResult]) -> None: ...  # several, if they end alike


def verify(
    stack: Stack, workload: str, device: Device, environ: Mapping[str, str], listener: StepListener
) -> Verification:
    """Run the workload with each installed framework of the examined machine, and diagnose the failures."""
    chosen = (framework for framework in _installed(stack) if only_framework(workload) in (None, framework.name))
    runs = [_Run(stack, framework, device, environ, listener) for framework in chosen]
    results = tuple(run.through(_steps(stack, workload, run.framework)) for run in runs)
    findings, unexplained = explain([failure for run in runs for failure in run.failures], stack, device)
    return Verification(
        recognised=bool(results),
        findings=tuple(findings),
        unexplained=tuple(unexplained),
        other_machines=(),
        gaps=stack.inspection.gaps if stack.inspection else (),
        stack=msgspec.to_builtins(stack, enc_hook=str),
        device=device,
        workload=workload,
        frameworks=results,
    )


def _installed(stack: Stack) -> list[Framework]:
    """Return the installed frameworks, including those whose files `check` could not read."""
    running = {fact.value for fact in stack.running}
    return [framework for name, framework in FRAMEWORKS.items() if name in running or stack.package(name)]


def _steps(stack: Stack, workload: str, framework: Framework) -> tuple[WorkloadStep, ...]:
    """Return the framework's own steps, and then one for each of its add-ons."""
    own = (step for step in WORKLOADS[workload] if step.framework in (None, framework.name))
    add_ons = (one for one in stack.add_ons if workload in WITH_ADD_ONS and _host(stack, one) is framework)
    return (*own, *(WorkloadStep(name, add_on=True) for name in sorted({one.name for one in add_ons})))


def _host(stack: Stack, add_on: CompiledAddOn) -> Framework | None:
    """Return the framework under which an add-on is tried. One that links to CUDA alone goes with any."""
    if add_on.name.startswith(GPU_PREFIXES):  # a framework's own plugin, which its own steps load
        return None
    if add_on.framework:
        return FRAMEWORKS.get(add_on.framework)
    installed = _installed(stack)
    return host_of(add_on.name) if host_of(add_on.name) in installed else installed[0]


class _Run:
    """Runs one framework's steps, and collects their failures."""

    def __init__(
        self, stack: Stack, framework: Framework, device: Device, environ: Mapping[str, str], listener: StepListener
    ) -> None:
        self._stack, self.framework, self._device, self._listener = stack, framework, device, listener
        chosen = stack.platform.interpreter
        self._python = chosen.value if chosen else active_python(environ) or "python"
        self._compiles_ptx = device == "gpu" and _may_compile_ptx(stack, framework)
        self._environ = {**(_PTX_CACHE if self._compiles_ptx else {}), **environ}
        if device == "gpu" and any(
            one.subject == framework.name and waits_for_call(stack, one) for one in diagnose(stack)
        ):
            self._environ["CUDAMEND_PRELOAD"] = "1"  # the workload makes the call that a program would have to make
        self._attempts: list[Attempt] = []
        self.failures: list[StepFailure] = []

    def through(self, steps: tuple[WorkloadStep, ...]) -> FrameworkResult:
        self._listener.framework(self.framework, self._compiles_ptx)
        cpu_build = self._device == "gpu" and _is_harmless_cpu_build(self._stack, self.framework)
        results: list[StepResult] = []
        # groupby is lazy, so each step is judged after the step before it has run.
        for reason, group in groupby(steps, lambda step: _CPU_BUILD if cpu_build else self._reason_to_skip(step)):
            if reason:
                left_out = [StepResult(step.name, "skipped", reason, add_on=step.add_on) for step in group]
                results += left_out
                self._listener.finished(left_out)
                continue
            for step in group:
                results.append(self._run(step))
                self._listener.finished(results[-1:])
        mapped = {path for tried in self._attempts for path in tried.mapped}
        version = next((tried.version for tried in self._attempts if tried.version), None)
        uses = libraries.compare(self._stack, self.framework.name, mapped)
        return FrameworkResult(self.framework.name, version, tuple(results), uses)

    def _reason_to_skip(self, step: WorkloadStep) -> str | None:
        """Return why to skip the step, if it would only repeat an earlier failure."""
        nothing_works = all(tried.outcome != "passed" for tried in self._attempts)
        for failure in (one for one in self.failures if not one.add_on):  # those say nothing of the other steps
            hung = failure.attempt.outcome == "timed-out"
            if failure.growth != "cured" and (nothing_works or hung or failure.step == step.after):
                return f"not run, because {failure.step} failed"
        return None

    def _run(self, step: WorkloadStep) -> StepResult:
        return msgspec.structs.replace(self._result(step), add_on=step.add_on)

    def _result(self, step: WorkloadStep) -> StepResult:
        tried = self._attempt(step, self._environ, "")
        if not tried.failed:
            status: Status = "passed" if tried.outcome == "passed" else "skipped"
            return StepResult(step.name, status, tried.reason, tried.ran_on, tried.training_step_seconds)
        failure = StepFailure(self.framework, step.name, tried, add_on=step.add_on)
        if self._device == "gpu" and looks_like_reserved_memory(failure, self._stack):
            failure = self._retry_with_growth(step, failure)
        self.failures.append(failure)
        tried = failure.attempt
        return StepResult(step.name, "failed", tried.reason, memory_growth=failure.growth, output=tried.output)

    def _retry_with_growth(self, step: WorkloadStep, failure: StepFailure) -> StepFailure:
        environ = self._environ | dict([MEMORY_GROWTH[self.framework.name]])
        again = self._attempt(step, environ, "again, with memory growth")
        if again.failed:
            return failure._replace(attempt=again, growth="no-cure")
        self._environ = environ  # the later steps show whether that is the whole cure
        return failure._replace(growth="cured")

    def _attempt(self, step: WorkloadStep, environ: Mapping[str, str], note: str) -> Attempt:
        def progress(text: str) -> None:
            self._listener.working(step.name, text)

        progress(note)
        seconds = max(step.seconds, SECONDS_WITH_PTX if self._compiles_ptx else SECONDS)
        add_on = self._stack.add_on(step.name) if step.add_on else None
        name = f"{'linked-' * bool(add_on.framework)}add-on {add_on.name}" if add_on else step.name
        tried = attempt(self._python, self.framework.name, name, self._device, environ, seconds, progress)
        self._attempts += [] if add_on else [tried]  # an add-on may bring its own copies of NVIDIA's libraries
        return tried


def _may_compile_ptx(stack: Stack, framework: Framework) -> bool:
    """Whether the build lacks machine code for one of the GPUs."""
    build = framework.build(stack)
    fits = (fit_of(gpu.capability, build) for gpu in stack.gpus if gpu.capability)
    return any(fit and fit[0] in ("ptx", "too-new") for fit in fits)


def _is_harmless_cpu_build(stack: Stack, framework: Framework) -> bool:
    """Whether this is a CPU-only build that `check` only warns about, such as one beside a GPU framework."""
    warnings = (diagnosis for diagnosis in diagnose(stack) if diagnosis.severity == "warning")
    return any(one.fault is CPU_ONLY_PACKAGE and one.subject == framework.name for one in warnings)
