"""init."""

import argparse
from typing import Any
from urllib.parse import urlsplit

from nova_fairshare.cmd import arguments


def _url(text: str) -> str:
    parts = urlsplit(text.strip())
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise argparse.ArgumentTypeError("give a URL such as https://cloud.example.org:8790")
    return parts.geturl()


def add_to(commands: Any) -> None:
    init = arguments.command(
        commands, "init", "init:init", "set up what is missing, and print the lines for nova.conf"
    )
    init.add_argument("--dry-run", action="store_true", help="only say what it would do")
    init.add_argument(
        "--url", type=_url, help="of the REST API; default: port 8790 of Nova's endpoint"
    )
    init.add_argument("--internal-url", metavar="URL", type=_url, help="if it differs from --url")
    init.add_argument("--region", help="default: that of [placement], or of Nova's endpoints")
