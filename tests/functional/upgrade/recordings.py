"""Opens a recording with today's code, in a process of its own."""

import contextlib
import gzip
import json
import subprocess
import sys
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.testbed.in_process import launch

OUTAGE = 7200  # seconds from a recording that knows its time until the upgraded services start


def load(commit):
    return json.loads(gzip.decompress(Path(__file__).with_name(f"{commit}.json.gz").read_bytes()))


@contextlib.contextmanager
def restored(commit, folder):
    """Gives the cloud, with each server's id under its part in the story."""
    recorded = load(commit)
    if int(metadata.version("nova").split(".")[0]) < recorded["nova"]:
        pytest.skip("Nova cannot read what a later Nova has written")
    command = [sys.executable, "-W", "ignore", "-m", f"{__package__}.restore", folder, commit]
    with subprocess.Popen(
        command, cwd=launch.ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as child:

        def ask(line):
            print(line, file=child.stdin, flush=True)
            return json.loads(child.stdout.readline())

        url, placement_url = child.stdout.readline().split()
        yield SimpleNamespace(
            folder=folder,
            url=url,
            placement_url=placement_url,
            recorded=recorded,
            ask=ask,
            **recorded["servers"],
        )
