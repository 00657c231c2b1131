"""How much memory is left, and how to ask for it cheaply."""

from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

_ALWAYS_FITS = 1e7  # doubles; so few are not worth asking the system about

# For versions 1 and 2 of Linux's control groups, by their controller in /proc/self/cgroup: where
# they are mounted, the files of the limit and of the usage, and the prefix of keys in memory.stat.
_CGROUPS = {
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
    "": ("sys/fs/cgroup", "memory.max", "memory.current", ""),
}


def refuse_if_too_large(doubles: float, what: str, advice: str) -> None:
    """Raise MemoryError if this many numbers would not fit, before anything allocates them."""
    if doubles < _ALWAYS_FITS:
        return
    import psutil

    available = min([psutil.virtual_memory().available, *room_in_containers()])
    if 8 * doubles > available:
        raise MemoryError(
            f"{what} needs {8 * doubles / 1e9:.3g} GB of memory, but only "
            f"{available / 1e9:.3g} GB is available. {advice}"
        )


def room_in_containers(root: Path = Path("/")) -> Iterator[int]:
    """The bytes left under the limit of each control group that holds this process.

    Containers and batch schedulers set these limits, and kill a process that passes one.
    psutil sees only the machine.
    """
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        for controller in _CGROUPS.keys() & controllers.split(","):
            mount, limit, usage, prefix = _CGROUPS[controller]
            group = Path(path.lstrip("/"))
            for folder in (root / mount / each for each in (group, *group.parents)):
                with suppress(ValueError):  # no such group is visible, or its limit is "max"
                    room = int(_read(folder / limit)) - int(_read(folder / usage))
                    yield max(room + _cached_files(folder, prefix), 0)


def _cached_files(group: Path, prefix: str) -> int:
    """The bytes that count as used, but that the kernel gives up when they are needed."""
    counts = dict(line.split() for line in _read(group / "memory.stat").splitlines())
    return sum(int(counts.get(prefix + key, 0)) for key in ("active_file", "inactive_file"))


def _read(path: Path) -> str:
    with suppress(OSError):
        return path.read_text()
    return ""


@cache
def warm_allocator() -> None:
    """Allocate and free one large array, untouched, before a loop with many temporaries.

    glibc returns freed memory to the system once it exceeds twice the largest array freed so far.
    Until then, page faults take half the time of a small evaluation.
    """
    np.empty(31 * 2**20, dtype=np.uint8)
