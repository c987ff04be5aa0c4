"""The operating system, the Python and the surroundings that paths and words give away."""

import re
from collections.abc import Iterator

from cudamend.catalog import images
from cudamend.catalog.systems import DISTRIBUTIONS
from cudamend.frameworks.records import Clue
from cudamend.model.report import Shell
from cudamend.model.stack import Fact, OperatingSystem, Platform, Trait
from cudamend.model.version import Version
from cudamend.sources.log.manager import read_manager
from cudamend.sources.log.paste import Paste
from cudamend.sources.log.processor import read_processor
from cudamend.sources.log.statements import is_current
from cudamend.sources.log.vendors import read_other_gpu

# What programs print counts before what people say, and within each table the first that matches.
_PRINTED: dict[OperatingSystem, Clue] = {
    "macos": (
        r"[\w)]\.dylib|/opt/homebrew/|(?<![\w:/])/users/\w+/(?:library|desktop|documents|downloads)/"
        r"|macosx_\d|-darwin\.so",
        (".dylib", "homebrew", "/users/", "macosx_", "-darwin"),
    ),
    "linux": (
        r"lib[\w+-]{1,60}\.so\b|/lib(?:64)?/python\d|x86_64-linux|linux-\d|nvrm|/proc/driver/nvidia(?!/version does)",
        (".so", "/lib", "linux", "nvrm", "/proc/"),
    ),
    "windows": (
        r"\w\.(?:dll|pyd)\b|\b[a-z]:\\{1,2}\w|\\lib\\{1,2}site-p|win_amd64|\bwddm\b|winerror|dll load"
        r"|nativecommanderror|built? without libuv|error stl\d{4}|unsupported microsoft visual"
        r"|\b0xc0000[0-9a-f]{3}\b",
        (
            ".dll",
            ".pyd",
            ":\\",
            "\\lib",
            "win",
            "wddm",
            "dll ",
            "nativecommand",
            "libuv",
            "error stl",
            "microsoft v",
            "0xc0000",
        ),
    ),
}
_LINUX_NAMES = ("ubuntu", "debian", "centos", "fedora")
_MAC = r"\bmac ?os|macbook|apple (?:silicon|m\d)|\bm[1-5] (?:mac|pro\b|max\b)|\bmac\b(?! addr)"
_STATED: tuple[tuple[OperatingSystem, Clue], ...] = (
    ("linux", (rf"\b(?:wsl|colab|kaggle)|{'|'.join(_LINUX_NAMES)}", ("wsl", "colab", "kaggle", *_LINUX_NAMES))),
    ("windows", (r"(?<!sliding )\bwindows\b(?! ?[=\[]|\.\w)|\bwin ?(?:7|10|11|32|64)\b", "win")),
    ("macos", (_MAC, ("mac", "apple", " pro", " max"))),
    ("linux", (r"\blinux\b|/usr/|/home/", ("linux", "/usr/", "/home/"))),
)
_CONTAINER_WORDS = ("podman", "nvidia/cuda:", *(f"{repository}:" for repository in images.OF_FRAMEWORKS))
_TRAITS: dict[Trait, Clue] = {
    "colab": (
        r"\bcolab|(?<![\w.])/content/|/usr/lib64-nvidia|\(https://localhost:8080/#\)",
        ("colab", "/content/", "lib64-nvidia", ":8080/#"),
    ),
    "kaggle": (r"\bkaggle\b", ("kaggle",)),
    "wsl": (
        r"\bwsl|microsoft-standard|/mnt/c/|/dev/dxg|subsystem for linux",
        ("wsl", "microsoft-standard", "/mnt/c/", "/dev/dxg", "subsystem"),
    ),
    "singularity": (r"singularity|apptainer", ("singularity", "apptainer")),
    "kubernetes": (
        r"kubernetes|kubectl|\bk[38]s\b|\b[ge]ke\b|\bpod\b|openshift|gpu.operator",
        ("kube", "k8s", "k3s", "gke", "eks", "pod", "openshift", "operator"),
    ),
    "image-build": (
        r"docker (?:image )?build (?:step|stage|time)|(?:during|in|inside) (?:an? |the )?(?:docker"
        r"|image) build|failed to solve|executor failed running",
        ("build", "failed to solve", "executor failed"),
    ),
    "container": (
        r"docker(?![\w/ ]{0,12}\??:? (?:no|none)\b)|(?<![\w./-])(?<!import )containers?\b(?![._(]| localhost)"
        r"|\b[a-z]{2}cr\.io/|/usr/local/nvidia/lib|root@[0-9a-f]{12}\b|nvidia-container-|--runtime[ =]nvidia"
        r"|--gpus[ =]all|(?:base|official|ngc|cuda|latest|-devel|-runtime) image|image built|\blxc\b"
        rf"|{'|'.join(_CONTAINER_WORDS)}",
        ("docker", "image", "--runtime", "--gpus", "container", "cr.io/", "/usr/local/nvidia", "root@", "lxc",
         *_CONTAINER_WORDS),
    ),
    "slurm": (
        r"slurm|\bsbatch\b|\bsrun\b|login node|\bhpc\b(?!_)|\bqsub\b",
        ("slurm", "sbatch", "srun", "login node", "hpc", "qsub"),
    ),
    "conda": (
        r"(?<!\[)(?<!\bno )(?<!\bnot )(?<!without )(?<!\bse)conda(?!\]|-bld|/feedstock|/conda-bld|\??: no)|miniforge"
        r"|\(base\) |mambaforge|micromamba|mamba(?:[/\\](?:envs|lib|bin)| (?:install|create|activate|env))",
        ("conda", "mamba", "miniforge", "(base)"),
    ),
    "jetson": (
        r"jetson|jetpack|\btegra|\bl4t\b|\(nvgpu\)|\bagx (?:orin|xavier)|\b(?:orin|xavier) (?:agx|nx|nano)\b",
        ("jetson", "jetpack", "tegra", "l4t", "nvgpu", "orin", "xavier"),
    ),
    "notebook": (
        r"<ipython-input-|cell in ?\[|ipykernel_\d|jupyter ?(?:notebook|lab)\b(?! ?[=\d-])",
        ("ipython-input", "cell in", "ipykernel_", "jupyter"),
    ),
}  # fmt: skip
# Folders, and the endings of kernels' and packages' versions.
_SIGNS_OF_DISTRIBUTIONS: dict[str, Clue] = {
    "nixos": (r"/run/opengl-driver|/run/current-system/", ("/run/opengl-driver", "/run/current-system")),
    "fedora": (r"\d\.fc\d\d\.(?:x86_64|aarch64)", ".fc"),
    "rhel": (r"\d\.(?:el\d\d?(?:_\d+)?|amzn2\d*)\.(?:x86_64|aarch64)", (".el", ".amzn")),
    "arch": (r"\d[.-]arch\d-\d|\bpacman -s", ("arch", "pacman")),
}
_PYTHON_IN_PATH = (
    r"/lib(?:64)?/python([23])\.(\d\d?)/|\\python(3)([5-9]|\d\d)[\\_-]|/library/python/(3)\.(\d\d?)/"
    r"|cpython-(3)(\d\d?)-|\.cp(3)(\d\d?)-"
)
_PYTHON_STATED = r"python(?: version)?[ :=#v(-]{1,9}([23]\.\d\d?)(?!\d)"
# Issue templates show sample answers, such as "(e.g., Linux Ubuntu 16.04)".
_SAMPLE = re.compile(r"e\.g\.[^):]{0,40}$")
_WEB_ADDRESS = re.compile(r"https?://\S*$")


def read_platform(paste: Paste) -> Platform:
    traits = tuple(
        Fact(trait, paste.origin(match.span(), "stated"))
        for trait, clue in _TRAITS.items()
        if (match := next(_clues(paste, clue), None))
    )
    names = {fact.value for fact in traits}
    system = _system(paste, linux_on_windows=bool(names & {"wsl", "container"}))
    if system and system.origin.basis == "inferred" and "wsl" not in names:
        traits += (Fact("wsl", system.origin),)  # Docker Desktop runs on WSL2
    return Platform(
        os=system,
        distribution=_distribution(paste),
        python=_python(paste),
        interpreter=_embedded_python(paste),
        shell=_shell(paste) if system and system.value == "windows" else None,
        traits=traits,
        ubuntu=_ubuntu(paste),
        processor=read_processor(paste),
        other_gpu=read_other_gpu(paste, system, hosted=bool(names & {"colab", "kaggle"})),
        manager=read_manager(paste, traits),
    )


def _clues(paste: Paste, clue: Clue) -> Iterator[re.Match[str]]:
    for match in paste.find(*clue):
        before = paste.before(match.start(), 120)
        if not _SAMPLE.search(before) and not _WEB_ADDRESS.search(before) and is_current(paste, match.span()):
            yield match


def _system(paste: Paste, linux_on_windows: bool) -> Fact[OperatingSystem] | None:
    for system, clue in (*_PRINTED.items(), *_STATED):
        if match := next(_clues(paste, clue), None):
            # Docker Desktop and WSL are started from Windows, and run Linux.
            if system == "windows" and linux_on_windows and not paste.first(r"\w\.(?:dll|pyd)\b|\\site-packages"):
                return Fact("linux", paste.origin(match.span(), "inferred"))
            return Fact(system, paste.origin(match.span(), "observed" if clue in _PRINTED.values() else "stated"))
    return None


def _distribution(paste: Paste) -> Fact[str] | None:
    match = next(_clues(paste, (rf"\b(?:{'|'.join(DISTRIBUTIONS)})(?![a-z])", tuple(DISTRIBUTIONS))), None)
    if match:
        return Fact(DISTRIBUTIONS[match[0]], paste.origin(match.span(), "stated"))
    for family, clue in _SIGNS_OF_DISTRIBUTIONS.items():
        if match := paste.first(*clue):
            return Fact(family, paste.origin(match.span()))
    return None


def _ubuntu(paste: Paste) -> Fact[Version] | None:
    """Only as people and systems write it: "ubuntu18.04" is the name of an image or a package."""
    match = next(_clues(paste, (r"\bubuntu (\d\d\.04)(?!\d)", ("ubuntu",))), None)
    return Fact(Version(match[1]), paste.origin(match.span(), "stated")) if match else None


def _python(paste: Paste) -> Fact[Version] | None:
    if match := paste.first(_PYTHON_IN_PATH, ("python", ".cp3")):
        return Fact(Version(".".join(filter(None, match.groups()))), paste.origin(match.span()))
    for match in _clues(paste, (rf"(?<![\w-]){_PYTHON_STATED}", ("python",))):
        return Fact(Version(match[1]), paste.origin(match.span(), "stated"))
    return None


def _embedded_python(paste: Paste) -> Fact[str] | None:
    """Portable applications bring a Python that is not on PATH."""
    match = paste.first(r"\b[a-z]:\\[\w .\\()+-]{0,200}?\\python_embedd?ed(?=\\)", "python_embed")
    if match:
        return Fact(paste.as_written(match) + r"\python.exe", paste.origin(match.span()))
    match = paste.first(r"\bpython_embedd?ed(?=[\\/])", "python_embed")
    return Fact(rf".\{match[0]}\python.exe", paste.origin(match.span())) if match else None


def _shell(paste: Paste) -> Fact[Shell] | None:
    if match := paste.first(r"mingw64 [/~]", "mingw64"):
        return Fact("posix", paste.origin(match.span()))
    if match := paste.first(r"\bps [a-z]:\\|nativecommanderror|powershell"):
        return Fact("powershell", paste.origin(match.span()))
    if match := paste.first(r"\b[a-z]:\\[^<>|:*?\"]{0,200}(?<![ -])>|press any key to continue|anaconda prompt"):
        return Fact("cmd", paste.origin(match.span()))
    return None
