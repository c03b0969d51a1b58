"""snapshots unprotect."""

from typing import Any

from nova_fairshare.cmd import arguments


def add_to(commands: Any) -> None:
    arguments.command(
        arguments.group(commands, "snapshots", "manage the snapshots of shelved servers"),
        "unprotect",
        "with_nova:unprotect_snapshots",
        "leave the snapshots to Nova, when you remove nova-fairshare",
    )
