"""With the files that each version of cgroups shows, in a folder that stands for the root."""

import math

import pytest

from streamgda import machine

GB = 1 << 30
LAYOUTS = {
    "version 2, limited above": {
        "proc/self/cgroup": "0::/pods/one\n",
        "sys/fs/cgroup/pods/one/memory.max": "max\n",
        "sys/fs/cgroup/pods/one/cpu.max": "max 100000\n",
        "sys/fs/cgroup/pods/memory.max": f"{GB}\n",
        "sys/fs/cgroup/pods/cpu.max": "150000 100000\n",
    },
    "version 1, mounted at its own group": {
        "proc/self/cgroup": "5:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc\n",
        "sys/fs/cgroup/memory/memory.limit_in_bytes": f"{GB}\n",
        "sys/fs/cgroup/cpu/cpu.cfs_quota_us": "200000\n",
        "sys/fs/cgroup/cpu/cpu.cfs_period_us": "100000\n",
    },
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_containers_limits_are_read(tmp_path, layout):
    for name, text in LAYOUTS[layout].items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert (machine.memory(tmp_path), machine.processor_quota(tmp_path)) == (GB, 2)


def test_without_a_container_the_machine_decides(tmp_path):
    assert machine.memory(tmp_path) > GB
    assert machine.processor_quota(tmp_path) == math.inf
