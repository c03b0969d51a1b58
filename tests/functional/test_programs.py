"""The two services as an operator starts them."""

import signal
import subprocess
import sys
from pathlib import Path

from tests.testbed.client import until
from tests.testbed.in_process import ledger


def command(program, cloud, folder, settings):
    (folder / "more.conf").write_text(settings)
    files = ["--config-file", cloud.conf_file, "--config-file", folder / "more.conf"]
    return [Path(sys.executable).with_name(program), *files]


def refusal(*arguments):
    done = subprocess.run(command(*arguments), capture_output=True, text=True, timeout=120)
    assert done.returncode == 2
    assert "Traceback" not in done.stderr
    return done.stderr


def test_the_conductor_does_not_start_without_its_key(cloud, tmp_path):
    settings = f"[fairshare]\nkey_file = {tmp_path}/none"
    assert "key create" in refusal("fairshare-nova-conductor", cloud, tmp_path, settings)


def test_the_queue_service_does_not_start_without_its_tables(cloud, tmp_path):
    settings = f"[fairshare_database]\nconnection = sqlite:///{tmp_path}/empty.db"
    assert "db sync" in refusal("nova-fairshare-queue", cloud, tmp_path, settings)


def test_the_queue_service_leads_and_resigns_on_sigterm(cloud, tmp_path):
    cloud.stop_queue()
    arguments = command("nova-fairshare-queue", cloud, tmp_path, "[DEFAULT]\nhost = elsewhere")
    with subprocess.Popen(arguments) as service:
        try:
            leader = until(lambda: ledger.rows(cloud, "control")[0]["leader"], "a leader")
        finally:
            service.send_signal(signal.SIGTERM)
    assert leader.startswith("elsewhere/")
    assert service.returncode == 0
    assert ledger.rows(cloud, "control")[0]["leader"] is None
