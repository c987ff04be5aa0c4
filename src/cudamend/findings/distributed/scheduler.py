"""Slurm refused the job, or ended it by its own rules.

Sources: Slurm's slurm_errno.c, node_scheduler.c, gres.c and slurmstepd's req.c.
"""

from collections.abc import Iterator

from cudamend.findings.cure import Case, Cure, cures
from cudamend.findings.fault import Fault
from cudamend.model.actions import Run
from cudamend.model.causes import GPU_WORK_CAUSES
from cudamend.model.message import Message, wording

_CANCELLED = r"CANCELLED AT [\dT:.-]{10,26} "
_AFTER_ERROR = r"(?:(?P<after_error>\w(?-i:Error)): .{0,340})?"

JOB_ENDED_BY_SCHEDULER = Fault(
    "job-ended-by-scheduler", "launch-config", "The scheduler ended the job at its time limit, or to make room",
    "Slurm sends the job SIGTERM, and a little later SIGKILL. The errors that its processes then print only follow "
    "from that. A job that hangs also ends this way.",
    example="slurmstepd: error: *** JOB 123 ON gpu01 CANCELLED AT 2025-01-01T10:00:00 DUE TO TIME LIMIT ***",
    messages=[Message(
        "scheduler-ended-job",
        wording("DUE TO TIME LIMIT", before=_AFTER_ERROR + _CANCELLED, reason="time"),
        wording("PBS: job killed: walltime", reason="time"),
        wording("DUE TO PREEMPTION", "DUE TO JOB REQUEUE", before=_CANCELLED, reason="room"),
        order=1038, follows=(*GPU_WORK_CAUSES, "ranks-diverge", "interconnect"), details={"reason": "time|room"},
        optional_details={"after_error": r"\w+"},
    )],
)  # fmt: skip
REQUEST_REFUSED = Fault(
    "scheduler-refused-request", "launch-config", "Slurm cannot grant the GPUs, memory or time that the job asks for",
    "No program has started yet. The request names a kind of GPU that the cluster does not know, or more than one "
    "node, the partition, the allocation or your account allows.",
    example="sbatch: error: Batch job submission failed: Requested node configuration is not available",
    messages=[Message(
        "scheduler-refused", "Invalid generic resource (gres) specification", "Insufficient GRES available in",
        "Requested node configuration is not available", "Memory required by task is not available",
        "Job violates accounting/QOS policy", "Memory specification can not be satisfied", "Not enough gres to bind",
        "Requested time limit is invalid",
        order=299, sure=True,
    )],
)  # fmt: skip


@cures(JOB_ENDED_BY_SCHEDULER)
def _resume(case: Case) -> Iterator[Cure]:
    if "time" in case.details("reason"):
        option = "#PBS -l walltime" if case.message_has("PBS") else "#SBATCH --time"
        yield Cure(
            f"If the job was still working, ask for more time with {option}, or go on from a checkpoint in a new job",
            note="If its output had stopped long before, it hung, and more time will not help",
        )
        yield Cure("To see where a job hangs, start it as `cudamend run --stall 300 -- COMMAND`")
    else:
        yield Cure("Save checkpoints and add #SBATCH --requeue, or choose a partition whose jobs are not preempted")


@cures(REQUEST_REFUSED)
def _within_the_offer(case: Case) -> Iterator[Cure]:
    yield Cure(
        "Keep --partition, --gres, --mem, --cpus-per-task and --time within one line of this list, and srun's within "
        "those of its job",
        Run("sinfo -o '%P %G %m %c %l'"),
    )
    if case.message_has("QOS policy"):
        yield Cure("Keep to the limits of your account", Run("sacctmgr show qos format=name,maxwall,maxtrespu%40"))
