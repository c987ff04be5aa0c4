"""The machine that `setup` chooses for: this one, a named one, or the one that a recipe is for."""

from collections.abc import Callable, Mapping
from datetime import date
from pathlib import Path

from msgspec import structs

from cudamend.catalog import gpus, images
from cudamend.commands.setup.pythons import Python, installed_pythons, named_python
from cudamend.commands.setup.records import SetupOptions
from cudamend.commands.setup.solver import Chooser
from cudamend.index.resolve import Target
from cudamend.installers import recipe_writer
from cudamend.model.report import InputError
from cudamend.model.stack import Fact, Origin, Platform, Processor, Stack
from cudamend.model.version import Version
from cudamend.planner.repair.context import Context
from cudamend.planner.repair.inventory import Inventory
from cudamend.planner.repair.planner import this_system
from cudamend.sources.hardware import described
from cudamend.sources.machine.reader import Machine
from cudamend.system import native

_FIRST_TO_DOWNLOAD = Version("3.8")  # uv has no older Python
_COLAB_HARDWARE = ("Tesla T4", "550.54.15")  # the free GPU; the oldest driver seen with Colab's CUDA 12.5 and later
_IMAGE_GLIBC = Version("2.31")


def hardware_for(options: SetupOptions, environ: Mapping[str, str], root: Path) -> Stack:
    """Return the target's GPU, driver, system and processor."""
    hardware = _gpu_and_driver(options, environ, root)
    # A recipe is for the machine of the named GPU, and an environment for this one.
    arm = this_system(Version("3")).machine == "aarch64" or bool(options.emit and gpus.on_arm(hardware))
    processor: Processor = "aarch64" if arm and options.emit != "colab" else "x86_64"
    origin = Origin("system", None, "")
    system = Platform(os=Fact("linux" if options.emit else native.NAME, origin), processor=Fact(processor, origin))
    return structs.replace(hardware, platform=system)


def _gpu_and_driver(options: SetupOptions, environ: Mapping[str, str], root: Path) -> Stack:
    if options.cpu and (options.gpu or options.driver):
        raise InputError("--cpu leaves no place for --gpu or --driver")
    if options.cpu:
        return Stack()
    if options.emit == "colab":
        return described(options.gpu or _COLAB_HARDWARE[0], options.driver or _COLAB_HARDWARE[1])
    named = described(options.gpu, options.driver)
    if options.gpu and options.driver:
        return named
    here = Machine(None, root, environ).stack()
    if not (options.gpu or options.driver or options.emit or here.capability):
        raise InputError(
            "no working NVIDIA GPU is found here (`cudamend check` says why). To build for another machine, name it: "
            '--gpu "RTX 3080" --driver 535. To do without a GPU, add --cpu'
        )
    if options.gpu and named.capability != here.capability:
        return named  # another machine, whose driver this one's says nothing about
    driver = structs.replace(here.driver, probe=None, kernel_module=None, library=None)
    gpus = named.gpus or tuple(structs.replace(gpu, used_mib=None) for gpu in here.gpus if gpu.capability)
    return Stack(gpus=gpus, driver=named.driver if options.driver else driver)


def chooser_for(
    options: SetupOptions, hardware: Stack, environ: Mapping[str, str], tell: Callable[[str], None],
    keeps_pages: bool = False,
) -> Chooser:  # fmt: skip
    """Return a Chooser that knows the target's system, and the Pythons that can be had there."""
    fixed = named_python(options.python, environ) if options.python else None
    target = this_system(Version("3"))._replace(
        machine="aarch64" if gpus.on_arm(Stack(platform=hardware.platform)) else "x86_64"
    )
    target = target._replace(windows=target.windows and not options.emit)  # a recipe is for Linux
    if options.emit == "colab" and (image := images.colab(date.today())) and image[1].python:
        fixed, target = fixed or Python(image[1].python), Target(image[1].python, glibc=image[1].glibc)
    elif options.emit == "dockerfile":
        target = target._replace(glibc=_IMAGE_GLIBC)
    installed = [] if fixed or options.emit else installed_pythons(environ)

    def pythons_for(low: Version, high: Version) -> list[list[Python]]:
        if fixed:
            return [[fixed] if fixed.version.within(low, high) else []]
        lowest = low if options.emit else max(low, _FIRST_TO_DOWNLOAD)
        any_series = [Python(Version(f"3.{minor}")) for minor in range(high.parts[1], lowest.parts[1] - 1, -1)]
        return [[python for python in installed if python.version.within(low, high)], any_series]

    base = Context(
        Stack(), Inventory(), target, environ, torch_index=options.torch_index, tell=tell, keeps_pages=keeps_pages
    )
    emit = options.emit
    return Chooser(
        base, pythons_for, lambda plan: recipe_writer.cannot_be_written(emit, plan) if emit else None, bool(emit)
    )
