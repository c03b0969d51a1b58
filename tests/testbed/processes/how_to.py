"""Follows a section of the manual on the cloud of real processes, with the real clients."""

import json
import os
import re
import subprocess

from tests.testbed.client import until
from tests.testbed.processes import ledger, processes, settings

OPERATOR = (
    f'nova-fairshare() {{ command nova-fairshare --config-file {settings.STATE}/nova.conf "$@"; }}'
)


def _run(text, folder):
    path = os.pathsep.join(map(str, (processes.NOVA, processes.OTHERS, os.environ["PATH"])))
    clouds = {"OS_CLIENT_CONFIG_FILE": str(settings.STATE / "clouds.yaml"), "OS_CLOUD": "admin"}
    done = subprocess.run(
        ["bash", "-ec", f"{OPERATOR}\n{text}"],
        cwd=folder,
        env=os.environ | clouds | {"PATH": path},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def follow(page, title, folder, patience=120):
    """The last command before an output is repeated until it prints that."""
    text = (settings.ROOT / "docs" / page).read_text()
    section = re.search(f"^## {title}\n(.*?)^## ", text, re.DOTALL | re.MULTILINE)[1]
    last, printed = "", []

    def prints(shown):
        printed.append(_run(last, folder))
        return shown in printed[-1]

    for language, block in re.findall(r"```(\w*)\n(.*?)```", section, re.DOTALL):
        if language == "json":
            ledger.publish(**json.loads(block))
        elif language == "sh":
            _run(block, folder)
            last = block.splitlines()[-1]
        else:
            try:
                until(lambda shown=block: prints(shown), last, patience, interval=5)
            except TimeoutError:
                raise AssertionError(f"{last}\n{printed[-1]}") from None
