"""The test bed's own libvirt hosts."""

import subprocess

from tests.testbed.processes import processes


def test_a_host_refuses_to_start_in_any_other_network_namespace(tmp_path):
    command = ["unshare", "--net", processes.LIBVIRT_HOST, "stray", "127.0.0.1", tmp_path, "true"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=180)
    assert done.returncode == 1
    assert "only in the network namespace" in done.stderr
    assert not list(tmp_path.iterdir())
