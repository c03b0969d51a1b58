"""Runs a cloud in a child process, for callers that use only its HTTP APIs and its files."""

import contextlib
import json
import os
import select
import subprocess
import sys
import traceback
from pathlib import Path
from types import SimpleNamespace

ROOT = Path(__file__).parents[3]


@contextlib.contextmanager
def launch(folder, hosts, step="queue", policy=None):
    """Yields the URLs of Nova and Placement. The cloud ends when its standard input closes."""
    settings = json.dumps({"hosts": hosts, "step": step, "policy": policy})
    command = [sys.executable, "-W", "ignore", "-m", __name__, str(folder), settings]
    with subprocess.Popen(
        command, cwd=ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, start_new_session=True
    ) as child:
        line = child.stdout.readline()
        if not line:
            raise RuntimeError("the cloud did not start")
        yield SimpleNamespace(folder=folder, **json.loads(line))


def _serve(folder, settings):
    from tests.testbed.in_process import services

    cloud = services.Cloud(Path(folder), **json.loads(settings))
    print(json.dumps({"url": cloud.url, "placement_url": cloud.placement_url}), flush=True)
    select.select([sys.stdin], [], [])  # unlike read(), this lets eventlet run


if __name__ == "__main__":
    try:
        _serve(*sys.argv[1:])
    except Exception:
        traceback.print_exc()
    os._exit(0)  # Nova's threads would keep the process alive
