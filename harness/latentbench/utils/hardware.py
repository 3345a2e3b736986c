"""The processors, memory and GPUs that this process can use."""

import os
import platform
import re
import subprocess
import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

import psutil

_CGROUP_ROOT = Path("/sys/fs/cgroup")
_CGROUP_MEMBERSHIP = Path("/proc/self/cgroup")


def get_core_count() -> int:
    """Return the number of physical cores, capped by the CPU affinity and the cgroup quota."""
    physical: int = psutil.cpu_count(logical=False) or 1
    quotas = _read_cgroup_limits("cpu", "cpu.max")
    quotas += _read_cgroup_limits("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    limits = [max(1, quota // period) for quota, period in quotas]
    return min(physical, os.process_cpu_count() or 1, *limits)


@cache
def get_processor_name() -> str:
    """Return the CPU name, or the architecture if the name is unavailable."""
    if sys.platform == "darwin":  # `platform.processor` is "arm" for every Apple chip.
        with suppress(OSError, subprocess.CalledProcessError):
            command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(command, text=True).strip()
    cpuinfo = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    return parse_processor_name(cpuinfo) or platform.processor() or platform.machine()


def parse_processor_name(cpuinfo: str) -> str | None:
    """Return the CPU name in the `/proc/cpuinfo` text `cpuinfo`, or None if it has none.

    Family and model are included, because a hypervisor may report one name for all generations.
    """
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.+)", cpuinfo, re.MULTILINE))
    if len(fields) < 3:
        return fields.get("model name")
    return f"{fields['model name']} (family {fields['cpu family']}, model {fields['model']})"


@cache
def get_memory_gb() -> float:
    """Return the physical memory in GiB, capped by the cgroup limit."""
    limits = _read_cgroup_limits("memory", "memory.max")
    limits += _read_cgroup_limits("memory", "memory.limit_in_bytes")
    physical: int = psutil.virtual_memory().total
    return round(min([physical, *(limit for (limit,) in limits)]) / 2**30, 1)


def get_machine_signature() -> list[str | None]:
    """Return values that change whenever the resolved device or precision can change."""
    gpus = sorted(map(str, Path("/dev").glob("nvidia*")))
    return [platform.node(), get_processor_name(), os.environ.get("CUDA_VISIBLE_DEVICES"), *gpus]


def has_open_gpu() -> bool:
    """Return whether this process has initialized the NVIDIA driver."""
    for descriptor in Path("/proc/self/fd").glob("*"):
        with suppress(OSError):
            if str(descriptor.readlink()).startswith("/dev/nvidia"):
                return True
    return False


def get_open_gpu_name() -> str | None:
    """Return the name of the GPU that this process has initialized, or None if there is none."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") == "" or not has_open_gpu():
        return None
    files = Path("/proc/driver/nvidia/gpus").glob("*/information")
    names = {name for file in files for name in re.findall(r"Model:\s*(.+)", file.read_text())}
    return " or ".join(sorted(names)) or "NVIDIA GPU"


def _read_cgroup_limits(controller: str, *file_names: str) -> list[list[int]]:
    """Return the integers in `file_names`, for this cgroup and each ancestor that sets a limit."""
    limits = []
    lines = _CGROUP_MEMBERSHIP.read_text().splitlines() if _CGROUP_MEMBERSHIP.exists() else []
    for _, controllers, name in (line.split(":", 2) for line in lines):
        if controllers and controller not in controllers.split(","):  # Version 2 lists none.
            continue
        group = Path(name.lstrip("/"))
        for directory in (_CGROUP_ROOT / controllers / path for path in (group, *group.parents)):
            with suppress(OSError):
                values = " ".join((directory / file).read_text() for file in file_names).split()
                if values and all(map(str.isdigit, values)):  # "max" and "-1" mean no limit.
                    limits.append([int(value) for value in values])
    return limits
