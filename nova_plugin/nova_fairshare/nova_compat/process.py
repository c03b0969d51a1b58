"""Starts a process the way Nova starts its conductor.

Import this module before any other: Nova chooses between eventlet and threads on import.
"""

import nova.cmd.conductor

# isort: split
import sys

from nova import config, objects, service
from oslo_config import cfg
from oslo_log import log


def read_configuration(argv: list[str]) -> None:
    """Read nova.conf and a command line, and prepare the databases and RPC."""
    config.parse_args(argv)
    objects.register_all()


def set_up() -> None:
    """The same for a service, which also logs."""
    read_configuration(sys.argv)
    log.setup(cfg.CONF, "nova")


def use_conductor_manager(class_name: str) -> None:
    service.SERVICE_MANAGERS["nova-conductor"] = class_name


def run_conductor() -> None:
    nova.cmd.conductor.main()
