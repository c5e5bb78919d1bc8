"""How many cores this process may use, which under Slurm, systemd or a container is fewer than its host has."""

import math
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_MEMBERSHIPS, _GROUPS = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")
_QUOTA_FILES = (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"])  # of cgroups v2 and v1


def usable_cores() -> int:
    """The smaller of the CPU affinity and the cgroup quota, rounded up to whole cores."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min([allowed, *_quotas()]))


def _quotas() -> Iterator[float]:
    """The CPU quotas, in cores, of this process's cgroups and their ancestors. Ray and joblib read only the root's."""
    for line in _MEMBERSHIPS.read_text().splitlines() if _MEMBERSHIPS.exists() else []:
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for level in (group, *group.parents):
            for files in _QUOTA_FILES:
                with suppress(OSError, ValueError):  # no quota: there is no such file, or it says "max"
                    text = " ".join((_GROUPS / controllers / level / file).read_text() for file in files)
                    quota, period = map(int, text.split())
                    if quota > 0:
                        yield quota / period
