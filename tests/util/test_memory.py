"""The refusal of work that would not fit, on copies of the files that Linux shows."""

import pytest

from probcost._util import memory

LAYOUTS = {
    "version 2, in a container": {
        "proc/self/cgroup": "0::/\n",
        "sys/fs/cgroup/memory.max": "1000\n",
        "sys/fs/cgroup/memory.current": "700\n",
        "sys/fs/cgroup/memory.stat": "anon 600\nactive_file 30\ninactive_file 70\n",
    },
    "version 2, with the limit on a parent": {
        "proc/self/cgroup": "0::/job/step\n",
        "sys/fs/cgroup/job/step/memory.max": "max\n",
        "sys/fs/cgroup/job/step/memory.current": "100\n",
        "sys/fs/cgroup/job/memory.max": "1000\n",
        "sys/fs/cgroup/job/memory.current": "600\n",
    },
    "version 1, with the host's path hidden": {
        "proc/self/cgroup": "5:cpu,cpuacct:/docker/a\n4:memory:/docker/a\n0::/\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": "1000\n",
        "sys/fs/cgroup/memory/memory.usage_in_bytes": "700\n",
        "sys/fs/cgroup/memory/memory.stat": "inactive_file 1\ntotal_inactive_file 100\n",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_room_under_a_containers_limit(layout, tmp_path):
    assert not list(memory.room_in_containers(tmp_path))
    for name, content in LAYOUTS[layout].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(content)
    assert list(memory.room_in_containers(tmp_path)) == [400]


def test_the_refusal_counts_the_container(monkeypatch):
    monkeypatch.setattr(memory, "room_in_containers", lambda: [10**8])
    memory.refuse_if_too_large(1e7, "This", "")
    with pytest.raises(MemoryError, match=r"needs 0\.16 GB .* only 0\.1 GB"):
        memory.refuse_if_too_large(2e7, "This", "")
