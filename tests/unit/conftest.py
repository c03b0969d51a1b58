import json
from types import SimpleNamespace

import pytest

from nova_fairshare.cmd import main


@pytest.fixture
def command(capsys):
    """Runs `nova-fairshare` with these arguments."""

    def run(*arguments):
        status = main.run([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def plan(command, tmp_path):
    """Runs `nova-fairshare plan` on two documents, each as bytes or as Python values."""

    def run(policy, snapshot, output="json"):
        arguments = ["plan", "--format", output]
        for name, content in (("policy", policy), ("snapshot", snapshot)):
            path = tmp_path / f"{name}.json"
            path.write_bytes(
                content if isinstance(content, bytes) else json.dumps(content).encode()
            )
            arguments += [f"--{name}", path]
        return command(*arguments)

    return run
