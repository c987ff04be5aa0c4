"""The Stack: all that is known of one machine and one Python environment, each fact with its origin."""

from msgspec import Struct

from cudamend.model.job import Job
from cudamend.model.message import Message
from cudamend.model.origin import Basis, Origin
from cudamend.model.report import Shell
from cudamend.model.stack.events import AppendedRun, Failure, JobFlaw, QuotedFinding, Symptom
from cudamend.model.stack.facts import Fact, most_trusted
from cudamend.model.stack.inspection import Inspection, Repair
from cudamend.model.stack.libraries import (
    BY_INTERPRETER,
    BY_PRELOADING,
    BY_RPATH,
    BY_RUNPATH,
    BY_WINDOWS_FOLDERS,
    BY_WINDOWS_SEARCH,
    WITHOUT_PATH,
    Library,
    Problem,
    Tool,
)
from cudamend.model.stack.machine import (
    CONDAS,
    Commit,
    Driver,
    DriverProbe,
    Gpu,
    Manager,
    OperatingSystem,
    OtherGpu,
    Platform,
    Processor,
    Setting,
    Trait,
    Vendor,
)
from cudamend.model.stack.packages import (
    Build,
    CompiledAddOn,
    Copy,
    DetectionApi,
    Loss,
    Misfit,
    MisfitKind,
    Package,
    Requirement,
)
from cudamend.model.version import Version

__all__ = [
    "BY_INTERPRETER",
    "BY_PRELOADING",
    "BY_RPATH",
    "BY_RUNPATH",
    "BY_WINDOWS_FOLDERS",
    "BY_WINDOWS_SEARCH",
    "CONDAS",
    "WITHOUT_PATH",
    "AppendedRun",
    "Basis",
    "Build",
    "Commit",
    "CompiledAddOn",
    "Copy",
    "DetectionApi",
    "Driver",
    "DriverProbe",
    "Fact",
    "Failure",
    "Gpu",
    "Inspection",
    "JobFlaw",
    "Library",
    "Loss",
    "Manager",
    "Misfit",
    "MisfitKind",
    "OperatingSystem",
    "Origin",
    "OtherGpu",
    "Package",
    "Platform",
    "Problem",
    "Processor",
    "QuotedFinding",
    "Repair",
    "Requirement",
    "Setting",
    "Stack",
    "Symptom",
    "Tool",
    "Trait",
    "Vendor",
    "most_trusted",
]  # fmt: skip


class Stack(Struct, frozen=True, omit_defaults=True):
    platform: Platform = Platform()
    gpus: tuple[Gpu, ...] = ()
    driver: Driver = Driver()
    toolkits: tuple[Fact[Version], ...] = ()  # CUDA versions installed outside the frameworks
    cudnns: tuple[Fact[Version], ...] = ()
    loaded_cudnn: Fact[Version] | None = None
    packages: tuple[Package, ...] = ()
    copies: tuple[Copy, ...] = ()
    builds: tuple[Build, ...] = ()  # as reported; `frameworks.builds` completes them from the release tables
    running: tuple[Fact[str], ...] = ()  # frameworks seen at work, the one that failed first
    libraries: tuple[Library, ...] = ()
    settings: tuple[Setting, ...] = ()
    symptoms: tuple[Symptom, ...] = ()
    inspection: Inspection | None = None
    verdicts: tuple[QuotedFinding, ...] = ()
    failures: tuple[Failure, ...] = ()
    long_text: bool | None = None  # the text holds more than a few stated versions
    appended_runs: tuple[AppendedRun, ...] = ()
    job_flaws: tuple[JobFlaw, ...] = ()
    job: Job | None = None  # only where the text shows several processes

    @property
    def ending(self) -> Failure | None:
        """The failure that says most about why the job ended."""
        fatal = (failure for failure in self.failures if failure.role != "survived")
        return min(fatal, key=lambda failure: failure.vagueness, default=None)

    @property
    def os(self) -> OperatingSystem | None:
        return self.platform.os.value if self.platform.os else None

    @property
    def other_gpu(self) -> OtherGpu | None:
        """The AMD, Apple or Intel GPU that the job is for. A machine that also has NVIDIA's counts as NVIDIA's."""
        return None if self.gpus or self.driver.version else self.platform.other_gpu

    @property
    def on_windows(self) -> bool:
        return self.os == "windows"

    @property
    def manager(self) -> Manager:
        """What installs the environment's packages. Snapshots of earlier releases only say that pip is absent."""
        return self.platform.manager.value if self.platform.manager else "uv" if self.platform.installer else "pip"

    @property
    def terminal(self) -> Shell:
        """The shell in which the user types what changes the machine."""
        return "posix" if not self.on_windows else self.platform.shell.value if self.platform.shell else "powershell"

    @property
    def shell(self) -> Shell:
        """Where the user types the commands that concern the job."""
        return "notebook" if self.trait("colab", "kaggle", "notebook") else self.terminal

    @property
    def of_recipe(self) -> bool:
        return self.inspection is not None and self.inspection.of_recipe

    @property
    def capability(self) -> Version | None:
        """The compute capability of the newest GPU. A desktop often has a small card for the screen too."""
        return max((gpu.capability for gpu in self.gpus if gpu.capability), default=None)

    @property
    def newest_gpu(self) -> Gpu | None:
        return next((gpu for gpu in self.gpus if gpu.capability == self.capability), None)

    @property
    def detection_api(self) -> DetectionApi | None:
        return self.inspection.detection_api if self.inspection else None

    @property
    def tools(self) -> tuple[Tool, ...]:
        return self.inspection.tools if self.inspection else ()

    @property
    def requirements(self) -> tuple[Requirement, ...]:
        return self.inspection.requirements if self.inspection else ()

    @property
    def add_ons(self) -> tuple[CompiledAddOn, ...]:
        return self.inspection.add_ons if self.inspection else ()

    def add_on(self, name: str | None) -> CompiledAddOn | None:
        return next((add_on for add_on in self.add_ons if add_on.name == name), None)

    def trait(self, *traits: Trait) -> Fact[Trait] | None:
        return next((fact for fact in self.platform.traits if fact.value in traits), None)

    def package(self, *names: str) -> Package | None:
        found = [package for package in self.packages if package.name in names]
        if len(found) < 2:
            return found[0] if found else None
        return most_trusted(package for package in found if package.version) or most_trusted(found)

    def version_of(self, *names: str) -> Version | None:
        package = self.package(*names)
        return package.version if package else None

    def predicted(self, framework: str | None = None) -> list[Library]:
        """The loads that were followed on the machine."""
        return [
            library
            for library in self.libraries
            if library.predicted and library.state != "on-disk" and framework in (None, library.wanted_by)
        ]

    def setting(self, name: str) -> Setting | None:
        return most_trusted(setting for setting in self.settings if setting.name == name)

    def seen(self, *messages: Message) -> Symptom | None:
        return next((symptom for symptom in self.symptoms if symptom.message in messages), None)

    def all_seen(self, *messages: Message) -> list[Symptom]:
        return [symptom for symptom in self.symptoms if symptom.message in messages]
