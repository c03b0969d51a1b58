"""Runs `nova-fairshare` in the cloud's own process, so that it goes by the same clock."""

import contextlib
import io
import json

from nova_fairshare.cmd import main


def run(cloud, line):
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main.run([*line.split(), "--format=json", "--config-file", cloud.conf_file]) == 0
    return json.loads(out.getvalue())
