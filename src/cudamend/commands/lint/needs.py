"""The lowest driver and the GPUs that each framework of a recipe needs."""

import os
import sys
from collections.abc import Iterator
from pathlib import Path

from cudamend import frameworks
from cudamend.catalog import cuda, gpus
from cudamend.commands.lint.confidence import Prediction
from cudamend.commands.lint.results import PredictedBuild
from cudamend.frameworks import Framework
from cudamend.frameworks.compatibility import fit_of, predicted_cudnn
from cudamend.model.stack import Build
from cudamend.model.version import Version
from cudamend.sources.recipe import loads


def predicted_builds(prediction: Prediction) -> Iterator[PredictedBuild]:
    python, image = prediction.site.python, prediction.system.needs_cuda
    for name, package in prediction.used.items():
        framework = frameworks.FRAMEWORKS[name]
        build = framework.build(prediction.stack)
        built = None if build.cpu_only else build.cuda
        drivers = [cuda.lowest_driver(fact.value) for fact in (built, image) if built and fact]
        fits = dict(_fits(prediction, framework, build)) if built else {}
        yield PredictedBuild(
            source=prediction.system.origin.source,
            framework=name,
            version=package.version and package.version + (f"+{package.label}" if package.label else ""),
            python=str(python.value) if python else None,
            cuda=str(built.value) if built else None,
            cpu_only=build.cpu_only is not None,
            lowest_driver=str(lowest) if (lowest := max(filter(None, drivers), default=None)) else None,
            capabilities=tuple(capability for capability, fit in fits.items() if fit == "native"),
            through_ptx=tuple(capability for capability, fit in fits.items() if fit == "ptx"),
            from_system=_from_system(prediction, framework, build) if built and package.supplier == "pip" else (),
        )


def _fits(prediction: Prediction, framework: Framework, build: Build) -> Iterator[tuple[str, str]]:
    cudnn = predicted_cudnn(prediction.stack, framework.name)
    for capability in gpus.EXAMPLES:
        if not (cudnn and cuda.cudnn_drops(Version(capability), cudnn.value)):
            found = fit_of(Version(capability), build)
            yield capability, found[0] if found else "native"


def _from_system(prediction: Prediction, framework: Framework, build: Build) -> tuple[str, ...]:
    package = prediction.used[framework.name]
    with_extra = package.cause and package.cause.requirement.extras and not package.resolved
    if prediction.system.complete or framework.bundles_libraries or build.cuda is None or with_extra:
        return ()
    loaded = [library.file for library in prediction.stack.predicted(framework.name)]
    toolkit = [] if any(file.startswith("libcublas") for file in loaded) else [f"CUDA {build.cuda.value}"]
    cudnn = [f"cuDNN {build.cudnn.value}"] if build.cudnn and not any("cudnn" in file for file in loaded) else []
    return (*toolkit, *cudnn)


def is_for_here(prediction: Prediction) -> bool:
    """Whether the target is this Linux machine."""
    cards = prediction.stack.gpus
    return sys.platform == "linux" and bool(cards) and all(gpu.origin.source == "driver" for gpu in cards)


def lacking_here(prediction: Prediction) -> Iterator[tuple[str, tuple[str, ...], list[str]]]:
    """Yield each framework, what it needs from the system, and the files that this machine's loader would not find."""
    stack = prediction.stack
    if not is_for_here(prediction):
        return
    from cudamend.sources.machine.hosts import this_host

    for name, package in prediction.used.items():
        framework = frameworks.FRAMEWORKS[name]
        build, brought = framework.build(stack), {library.file for library in stack.predicted(name)}
        if package.supplier != "pip" or build.cpu_only or not package.version:
            continue
        if parts := _from_system(prediction, framework, build):
            process = this_host(Path("/")).loader(None, os.environ).process()
            needed = (
                file for file, optional in loads.needed(framework, build, Version(package.version)) if not optional
            )
            if files := [file for file in needed if file not in brought and process.open(file)[0].problem == "absent"]:
                yield name, parts, files
