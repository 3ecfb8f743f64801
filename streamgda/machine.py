"""The memory and processors that this process may use, which a container may limit."""

import math
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import psutil

_ROOT = Path("/")


def _words(file: Path) -> list[str]:
    try:
        return file.read_text().split()
    except OSError:  # Only Linux has control groups, and each has only some of the files.
        return []


def _control_groups(controller: str, root: Path) -> Iterator[Path]:
    """The folders of this process's group and of those above it, in either version of cgroups."""
    for line in _words(root / "proc/self/cgroup"):
        _, _, rest = line.partition(":")
        controllers, _, group = rest.partition(":")
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            own = Path(group.lstrip("/"))
            yield from (mount / folder for folder in (own, *own.parents))


@cache
def memory(root: Path = _ROOT) -> int:
    """In bytes."""
    limits = [
        int(word)
        for group in _control_groups("memory", root)
        for name in ("memory.max", "memory.limit_in_bytes")
        for word in _words(group / name)
        if word.isdigit()
    ]
    return min([psutil.virtual_memory().total, *limits])


@cache
def processor_quota(root: Path = _ROOT) -> float:
    """The cores' worth of time allowed, rounded up, or infinity."""
    quotas = [math.inf]
    for group in _control_groups("cpu", root):
        older = _words(group / "cpu.cfs_quota_us") + _words(group / "cpu.cfs_period_us")
        words = _words(group / "cpu.max") or older
        if len(words) == 2 and all(map(str.isdigit, words)):
            time, period = map(int, words)
            quotas.append(math.ceil(time / period))
    return min(quotas)
