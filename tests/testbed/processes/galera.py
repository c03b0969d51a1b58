"""Turns the cloud's MariaDB into two Galera nodes, both of which write the ledger."""

import contextlib
import shutil
import signal

import sqlalchemy as sa

from tests.testbed.client import until
from tests.testbed.processes import processes, settings
from tests.testbed.processes.settings import STATE

NODES = ("galera-1", "galera-2")


def is_in_use():
    return (STATE / "galera-2").exists()


def status(node):
    engine = sa.create_engine(settings.database_url("nova", node), poolclass=sa.NullPool)
    with engine.connect() as connection:
        return dict(connection.execute(sa.text("SHOW GLOBAL STATUS LIKE 'wsrep%'")).all())


def _start(node):
    def is_ready():
        with contextlib.suppress(sa.exc.OperationalError):
            return status(node)["wsrep_local_state_comment"] == "Synced"
        return False

    processes.start(node)
    until(is_ready, f"{node} to join the cluster")


def replace_mariadb():
    """Call it while nothing writes."""
    processes.stop("mariadb", number=signal.SIGTERM)
    _start("galera-1")  # so that the files get the cluster's id
    processes.stop("galera-1", number=signal.SIGTERM)
    shutil.copytree(STATE / "mariadb", STATE / "galera-2")
    for node in NODES:
        _start(node)
    # As the manual asks of an operator.
    conf = STATE / "nova.conf"
    conf.write_text(conf.read_text() + "[fairshare_database]\nmysql_wsrep_sync_wait = 1\n")
    second = {"connection": settings.database_url("fairshare", "galera-2")}
    settings.write_ini("second.conf", {"fairshare_database": second})
