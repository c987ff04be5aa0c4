"""Cures for the driver, and for a GPU that is hidden or faulty."""

from collections.abc import Iterator

from cudamend.cures.cure import Case, Cure, cures
from cudamend.cures.releases import move
from cudamend.knowledge import cuda
from cudamend.model.changes import SetDriver
from cudamend.model.stack import Stack
from cudamend.model.version import Version

_KERNEL_LOG = "sudo dmesg | grep -iE 'nvrm|xid|nouveau'"
_INSTALL = {
    "debian": "sudo apt-get install -y linux-headers-$(uname -r) nvidia-driver",
    "fedora": "sudo dnf install -y akmod-nvidia xorg-x11-drv-nvidia-cuda",
    "arch": "sudo pacman -Syu nvidia-open nvidia-utils",
}


def _ceiling(stack: Stack) -> str:
    ceiling = cuda.ceiling_of(stack.driver)
    return f"CUDA {ceiling}" if ceiling else "the CUDA version that nvidia-smi shows"


def _driver_is_windows(stack: Stack) -> bool:
    return stack.os == "windows" or stack.trait("wsl") is not None


def install_driver(case: Case, at_least: Version | None = None) -> Iterator[Cure]:
    """Nothing where the driver is not the user's to change, or where no such driver supports the GPU."""
    stack = case.stack
    capability = stack.capability
    last = cuda.last_driver(capability) if capability else None
    if stack.trait("colab", "kaggle", "jetson") or (last and at_least and last.below(at_least)):
        return
    which = f"driver {at_least} or later" if at_least else "the driver"
    which += f" (branch {last} is the last for this GPU)" if last else ""
    changes = (SetDriver(at_least),) if at_least else ()
    if stack.trait("slurm"):
        yield Cure(f"Ask the cluster's administrators for {which}", (), changes)
        return
    if _driver_is_windows(stack):
        inside = "; never install a Linux driver inside WSL" if stack.trait("wsl") else ""
        yield Cure(f"In Windows, install {which} from nvidia.com/drivers, and restart{inside}", (), changes)
        return
    distribution = stack.platform.distribution.value if stack.platform.distribution else "ubuntu"
    ubuntu = f"sudo apt-get install -y nvidia-driver-{last}" if last else "sudo ubuntu-drivers install"
    # The others' default packages are of the newest branch, which has dropped the old GPUs.
    command = ubuntu if distribution == "ubuntu" else None if last else _INSTALL.get(distribution)
    if distribution == "debian" and at_least and at_least.above("535"):
        command = None  # newer than Debian's own package
    where = (
        "On the host, not in the container, install"
        if stack.trait("container", "singularity", "kubernetes")
        else "Install"
    )
    on = "" if stack.platform.distribution else ". On Ubuntu"
    yield Cure(
        f"{where} {which}, and restart. This needs root{on}", (command, "sudo reboot") if command else (), changes
    )


@cures("no-nvidia-gpu")
def _no_gpu(case: Case) -> Iterator[Cure]:
    if case.stack.inspection:
        yield Cure("Use a machine with an NVIDIA GPU, or run on the CPU")
        return
    if case.concerns("torch"):
        device = "'mps'" if case.stack.os == "macos" else "'cpu'"
        yield Cure(f"Use {device} wherever the program says 'cuda', and load checkpoints with map_location={device}")
    else:
        yield Cure("Run on the CPU; the CUDA messages can then be ignored")
    yield Cure("Or use a machine with an NVIDIA GPU")


@cures("driver-not-installed")
def _no_driver(case: Case) -> Iterator[Cure]:
    yield from install_driver(case)
    yield Cure("If the machine has no NVIDIA GPU, run on the CPU and ignore these messages")


@cures("kernel-module-not-loaded")
def _no_module(case: Case) -> Iterator[Cure]:
    if _driver_is_windows(case.stack):
        yield Cure("In Windows, check in Device Manager that the GPU is present and enabled")
    else:
        yield Cure("Load the module; if that fails, its message names the reason", ("sudo modprobe nvidia",))
        if not case.stack.platform.distribution or case.stack.platform.distribution.value in ("ubuntu", "debian"):
            rebuild = ("sudo apt-get install -y linux-headers-$(uname -r)", "sudo dkms autoinstall", "sudo reboot")
            yield Cure("After a kernel update, rebuild it for the running kernel (Debian and Ubuntu)", rebuild)
    yield from install_driver(case)


@cures("kernel-module-unsigned")
def _unsigned(case: Case) -> Iterator[Cure]:
    enrol = ("sudo update-secureboot-policy --enroll-key", "sudo reboot")
    yield Cure("Enrol the module's key, and confirm it on the blue screen at the next start (Ubuntu)", enrol)
    yield Cure("Or turn Secure Boot off in the firmware's settings")


@cures("kernel-module-rejects-gpu")
def _wrong_module(case: Case) -> Iterator[Cure]:
    listing = ("ubuntu-drivers devices",)
    yield Cure(
        "Install the other kind of module: a package ending in -open for RTX 50, one without for GTX 10 and "
        "older. Ubuntu lists those that fit",
        listing,
    )


@cures("driver-older-than-cuda", "driver-older-than-ptx")
def _old_driver(case: Case) -> Iterator[Cure]:
    stack, framework = case.stack, case.framework
    built = framework.build(stack).cuda if framework else None
    needs = case.diagnosis.needs or (built.value if built else None)
    for_ptx = case.diagnosis.code == "driver-older-than-ptx"
    if not for_ptx and (stack.driver.version or stack.driver.cuda_ceiling) and (cure := move(case)):
        yield cure
    else:
        yield Cure(f"Use builds, and a CUDA compiler, no newer than {_ceiling(stack)}")
    wanted = (cuda.paired_driver if for_ptx else cuda.lowest_driver)(needs, stack.os == "windows") if needs else None
    driver = stack.driver.version
    yield from install_driver(case, wanted if wanted and (not driver or driver.value.below(wanted)) else None)


@cures("image-needs-newer-driver")
def _image_too_new(case: Case) -> Iterator[Cure]:
    yield Cure(f"Use a tag of the image that is no newer than {_ceiling(case.stack)}")
    yield from install_driver(case, cuda.paired_driver(case.diagnosis.needs) if case.diagnosis.needs else None)


@cures("driver-parts-differ", "linux-driver-in-wsl")
def _parts_differ(case: Case) -> Iterator[Cure]:
    if case.stack.trait("wsl"):
        if folder := case.diagnosis.folder:
            yield Cure("Have the system look in WSL's own folder first", (case.shell.search_first(folder),))
        purge = ("sudo apt-get purge -y 'libnvidia-compute-*' 'nvidia-driver-*' 'nvidia-utils-*'",)
        yield Cure("Remove the Linux driver packages: under WSL the driver comes from Windows", purge)
    elif case.stack.trait("colab", "kaggle"):
        yield Cure("Delete the runtime and start a new one; do not install driver packages in it")
    elif case.shell.windows:
        yield from install_driver(case)
    else:
        yield Cure(
            "Restart the machine (for a container, its host), so that the new kernel module loads", ("sudo reboot",)
        )
        listing = ("cat /proc/driver/nvidia/version", "ls -l /usr/lib*/libcuda.so.* /usr/lib/*/libcuda.so.*")
        yield Cure(
            "If the error stays, two driver versions are installed. These show them; remove one, and "
            "reinstall the other",
            listing,
        )


@cures("compat-library-loaded")
def _compat(case: Case) -> Iterator[Cure]:
    aside = (case.shell.as_root("mv /usr/local/cuda/compat /usr/local/cuda/compat.off"), case.shell.as_root("ldconfig"))
    yield Cure(
        "In the container, move the compatibility library aside. That is enough if the host's driver "
        "supports this CUDA major",
        aside,
    )
    library = case.stack.driver.library
    yield from install_driver(case, library.value if library else None)


@cures("stub-library-loaded")
def _stub(case: Case) -> Iterator[Cure]:
    kept = "':'.join(d for d in os.environ.get('LD_LIBRARY_PATH','').split(':') if 'stubs' not in d)"
    yield Cure(
        "Take the stubs folder off the library search path",
        (case.shell.set_from_python("LD_LIBRARY_PATH", "os", kept),),
    )
    if case.stack.trait("container"):
        yield Cure("Start the container with --gpus all, so that the host's real library is put in")
    else:
        yield Cure(
            "If the system's library cache lists a stub, delete its line in /etc/ld.so.conf.d and run ldconfig",
            (case.shell.run("ldconfig -p | grep libcuda.so"),),
        )


@cures("gpu-masked")
def _masked(case: Case) -> Iterator[Cure]:
    if case.stack.trait("slurm"):
        yield Cure("Do not set CUDA_VISIBLE_DEVICES in the job or the script: the scheduler sets it")
    else:
        yield Cure(
            "Clear the variable, and remove any line of the script that sets it",
            (case.shell.unset("CUDA_VISIBLE_DEVICES"),),
        )


@cures("container-without-gpu")
def _container(case: Case) -> Iterator[Cure]:
    if case.stack.trait("image-build"):
        yield Cure(
            "Move this step from the Dockerfile to the running container. To compile without a GPU, name its "
            "capability in TORCH_CUDA_ARCH_LIST"
        )
    elif case.stack.seen("gpus-requested") or (
        case.stack.driver.probe and case.stack.driver.probe.nvml_error == 0 and case.stack.gpus
    ):
        check = ("docker run --rm --gpus all -e NVIDIA_DRIVER_CAPABILITIES=compute,utility ubuntu nvidia-smi",)
        yield Cure(
            "The GPU was asked for, so the image may switch it off. Add -e "
            "NVIDIA_DRIVER_CAPABILITIES=compute,utility. If this fails on the host, the fault is there",
            check,
        )
    elif case.stack.trait("singularity"):
        yield Cure("Add --nv after `singularity exec` or `apptainer run`")
    elif case.stack.trait("kubernetes"):
        yield Cure(
            "Give the pod `resources: {limits: {nvidia.com/gpu: 1}}`, and `runtimeClassName: nvidia` if the "
            "cluster has that class"
        )
    else:
        yield Cure(
            "Add --gpus all to `docker run`, or `gpus: all` to the Compose service. On the host, this should "
            "list the GPU",
            ("docker run --rm --gpus all ubuntu nvidia-smi",),
        )


@cures("container-runtime-missing")
def _container_runtime(case: Case) -> Iterator[Cure]:
    if _driver_is_windows(case.stack):
        yield Cure(
            "In Docker Desktop's settings, turn on the WSL 2 engine; then update WSL and the Windows driver, "
            "and restart",
            ("wsl.exe --update",),
        )
        if case.stack.platform.os and case.stack.platform.os.origin.basis == "inferred":
            return
    distribution = case.stack.platform.distribution.value if case.stack.platform.distribution else "ubuntu"
    install = {"fedora": "dnf install -y", "rhel": "dnf install -y", "arch": "pacman -S"}.get(
        distribution, "apt-get install -y"
    )
    podman = any("CDI" in symptom.origin.text for symptom in case.diagnosis.explains)
    configure = (
        ("sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml",)
        if podman
        else ("sudo nvidia-ctk runtime configure --runtime=docker", "sudo systemctl restart docker")
    )
    yield Cure(
        "On the host, with NVIDIA's package repository added, install and configure the container toolkit",
        (f"sudo {install} nvidia-container-toolkit", *configure),
    )


@cures("container-lost-gpu")
def _container_lost(case: Case) -> Iterator[Cure]:
    yield Cure("Restart the container")
    yield Cure(
        "To keep it from happening, also pass the devices: --device /dev/nvidia0 --device /dev/nvidiactl "
        "--device /dev/nvidia-uvm"
    )


@cures("runtime-without-gpu")
def _runtime(case: Case) -> Iterator[Cure]:
    menu = "Settings > Accelerator" if case.stack.trait("kaggle") else "Runtime > Change runtime type"
    yield Cure(
        f"Choose a GPU under {menu}, and run the notebook again. This should then list it",
        (case.shell.run("nvidia-smi"),),
    )


@cures("job-without-gpu")
def _job(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Ask for a GPU: put `#SBATCH --gres=gpu:1` and the GPU partition in the job script. This should list one",
        ("srun --gres=gpu:1 nvidia-smi",),
    )


@cures("gpu-access-denied")
def _denied(case: Case) -> Iterator[Cure]:
    if _driver_is_windows(case.stack):
        yield Cure(
            "In Windows, update WSL and the driver, then start WSL again", ("wsl.exe --update", "wsl.exe --shutdown")
        )
    else:
        yield Cure(
            "Join the group that owns the device files, and log in again",
            ("ls -l /dev/nvidia*", 'sudo usermod -aG video "$USER"'),
        )


@cures("driver-library-damaged")
def _damaged_driver(case: Case) -> Iterator[Cure]:
    if case.stack.trait("container"):
        yield Cure(
            "Delete the file from the image: the host puts the real one in when the container starts with --gpus all"
        )
    else:
        yield from install_driver(case)


@cures("gpu-stopped-responding", "gpu-failed-to-start", "driver-unresponsive")
def _hardware(case: Case) -> Iterator[Cure]:
    yield Cure("Power the machine off and on; on a rented one, move to another host")
    log = () if _driver_is_windows(case.stack) else (_KERNEL_LOG,)
    yield Cure(
        "If it returns, check the GPU's power cables, cooling and slot, undo any overclocking, and give the "
        "system's log to whoever services it",
        log,
    )


@cures("gpu-memory-errors")
def _ecc(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Stop all jobs on the GPU and reset it, or restart the machine",
        ("nvidia-smi --gpu-reset" if case.shell.windows else "sudo nvidia-smi --gpu-reset",),
    )
    yield Cure("If the counts keep rising, have the card replaced", ("nvidia-smi -q -d ECC,ROW_REMAPPER",))


@cures("driver-stuck")
def _stuck(case: Case) -> Iterator[Cure]:
    if not _driver_is_windows(case.stack):
        yield Cure(
            "Close the programs that use CUDA, and reload its module (for a container, on the host)",
            ("sudo modprobe -r nvidia_uvm", "sudo modprobe nvidia_uvm"),
        )
    yield Cure("Restart the machine")


@cures("fabric-manager-down")
def _fabric(case: Case) -> Iterator[Cure]:
    start = ("sudo systemctl enable --now nvidia-fabricmanager", "systemctl status nvidia-fabricmanager")
    yield Cure(
        "On the host, install the fabric manager of exactly the driver's version, and start it. On a rented "
        "machine only the provider can",
        start,
    )
