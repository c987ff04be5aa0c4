"""The forms in which programs report that they failed, whatever the cause.

Sources: CPython's traceback and faulthandler modules, signal(7), Windows's NTSTATUS values, glibc's and libstdc++'s
abort messages, glibc's translations, and the launchers and build front ends that each pattern names.
"""

SIGNALS = {4: "SIGILL", 6: "SIGABRT", 7: "SIGBUS", 8: "SIGFPE", 9: "SIGKILL", 11: "SIGSEGV"}
"""Those by which a process crashes or is killed outright, as Linux numbers them."""

SIGNAL_WORDS = {
    "segmentation fault": "SIGSEGV", "segfault": "SIGSEGV", "access violation": "SIGSEGV", "bus error": "SIGBUS",
    "illegal instruction": "SIGILL", "illegal hardware instruction": "SIGILL", "floating point exception": "SIGFPE",
    "floating-point exception": "SIGFPE", "aborted (core dumped)": "SIGABRT", "python error: aborted": "SIGABRT",
    "status_illegal_instruction": "SIGILL", "status_access_violation": "SIGSEGV", "exc_bad_access": "SIGSEGV",
    "abort trap": "SIGABRT", "signal: aborted": "SIGABRT",
}  # fmt: skip
TRANSLATED_SIGNAL_WORDS = {
    **dict.fromkeys((
        "段错误", "程式記憶體區段錯誤", "세그멘테이션 오류", "speicherzugriffsfehler", "erreur de segmentation",
        "violación de segmento", "falha de segmentação", "errore di segmentazione", "ошибка сегментирования",
    ), "SIGSEGV"),
    **dict.fromkeys((
        "非法指令", "無效指令", "명령어가 잘못됨", "ungültiger maschinenbefehl", "instruction non permise",
        "instrucción ilegal", "instrução ilegal", "istruzione non consentita", "недопустимая инструкция",
    ), "SIGILL"),
    **dict.fromkeys((
        "总线错误", "匯流排錯誤", "バスエラー", "버스 오류", "bus-zugriffsfehler", "erreur du bus", "error del bus",
        "erro no barramento", "errore di bus", "ошибка шины",
    ), "SIGBUS"),
}  # fmt: skip
"""A shell says these in the user's language, after the job's last line."""
WINDOWS_STATUS = {0xC0000005: "SIGSEGV", 0xC000001D: "SIGILL", 0xC0000094: "SIGFPE", 0xC0000409: "SIGABRT"}

PLAIN_EXCEPTIONS = (
    "ValueError", "TypeError", "KeyError", "IndexError", "NameError", "FileNotFoundError", "InvalidArgumentError",
    "ZeroDivisionError", "UnicodeDecodeError", "UnicodeEncodeError", "SyntaxError", "IndentationError", "ParseError",
    "UnboundLocalError", "JSONDecodeError", "IsADirectoryError", "NotADirectoryError", "FileExistsError",
    "RecursionError", "OverflowError", "PicklingError", "UnpicklingError", "AttributeError", "AssertionError",
)  # fmt: skip
"""Mistakes in a program or its data raise these. A framework wraps a fault of the GPU's stack in another class."""

RELAYING_EXCEPTIONS = (
    "ChildFailedError", "ProcessRaisedException", "ProcessExitedException", "SignalException", "CalledProcessError",
    "EngineDeadError", "AsyncEngineDeadError", "MQEngineDeadError", "ActorDiedError", "RayActorError", "SystemExit",
    "WorkerCrashedError", "BrokenProcessPool", "BrokenPipeError", "EOFError", "CancelledError", "KeyboardInterrupt",
    "ExceptionGroup", "BaseExceptionGroup", "ConnectionResetError", "Empty", "OwnerDiedError", "CellExecutionError",
    "PapermillExecutionError", "ActorUnavailableError",
)  # fmt: skip
"""These report that another process or task failed, or that the job was stopped."""

RELAYING_TEXT = (
    r"see (?:root cause|stack trace|above|the (?:error|logs?|stack trace) above)|see above for|failed to start"
    r"|initialization failed due to|exited unexpectedly|died unexpectedly|graph execution error|in user code"
    r"|caught \w+ in (?:dataloader worker|replica)|error compiling objects for extension"
    r"|killed by signal: (?:terminated|hangup)|^handle is closed"
)

SLURM_CANCELLED = r"\bjob (\d{1,12}) on \S+ cancelled at"
"""Slurm's line on ending a job, in lower case, with the job's number."""

GPU_WORDS = (
    r"gpu|cuda|cudnn|cublas|cufft|cusolver|cusparse|nccl|nvidia|nvml|nvrtc|nvcc|ptx|driver|device|\bhip|rocm|\bmps\b"
    r"|\bxpu|\bsm_?\d|capability|tensorrt|triton|kernel|\bdnn\b|\bblas\b|backend|provider|accelerator|memory|\.so\b"
    r"|\bdll\b|flash.?att|bfloat16|bf16|fp16|fp8|\bhalf\b|\brank|world.size|distributed|_C\b"
)
"""An error, or a line of code, with none of these words does not concern the GPU."""

SYSTEM_LIBRARIES = ("libc", "libpthread", "libpython", "libstdc++", "libgcc_s", "libucs", "libgomp", "libffi", "libm")
"""A backtrace passes through these on its way to the signal handler, so they are never what crashed."""
