"""`nova-fairshare db sync`, and what the tables give back."""

import gc
import time
from unittest import mock

import pytest
import sqlalchemy as sa
from alembic import autogenerate
from alembic.runtime import migration
from oslo_config import cfg

from nova_fairshare import model
from nova_fairshare.db import clock, database, records, requests, schema, tables
from nova_fairshare.queue.lease import Lease


def write_conf(folder, *groups):
    path = folder / "nova.conf"
    path.write_text("".join(f"[{g}]\nconnection = sqlite:///{folder}/{g}.db\n" for g in groups))
    return path


def test_sync_builds_the_schema_that_the_code_uses_and_can_be_repeated(command, tmp_path):
    conf = write_conf(tmp_path, "api_database")
    assert command("db", "sync", "--config-file", conf).status == 0
    assert command("--config-file", conf, "db", "sync").status == 0
    with sa.create_engine(f"sqlite:///{tmp_path}/api_database.db").connect() as connection:
        assert schema.is_current(connection)
        options = {"version_table": schema.VERSION_TABLE}
        context = migration.MigrationContext.configure(connection, opts=options)
        assert autogenerate.compare_metadata(context, tables.METADATA) == []
        assert len(connection.execute(tables.control.select()).all()) == 1


def test_fairshare_database_moves_the_tables(command, tmp_path):
    conf = write_conf(tmp_path, "api_database", "fairshare_database")
    assert command("db", "sync", "--config-file", conf).status == 0
    assert [path.name for path in tmp_path.glob("*.db")] == ["fairshare_database.db"]


def test_sync_explains_what_is_missing(command, tmp_path):
    assert "nova.conf" in command("db", "sync", "--config-file", tmp_path / "nova.conf").err
    done = command("db", "sync", "--config-file", write_conf(tmp_path))
    assert done.status == 2
    assert "[api_database] has a connection" in done.err


def test_what_revision_0001_stored_opens_whole(command, tmp_path):
    conf = write_conf(tmp_path, "api_database")
    engine = sa.create_engine(f"sqlite:///{tmp_path}/api_database.db")
    need = {
        "project": "a",
        "user": "u",
        "resources": {"VCPU": 2},
        "cores": 2,
        "ram": 512,
        "pool": None,
    }
    need |= {"requires": [], "forbids": [], "strict_group": "g", "service_host": None, "node": None}
    with engine.begin() as connection:
        schema.upgrade(connection, "0001")
        old = sa.MetaData()
        old.reflect(connection)
        connection.execute(
            old.tables["fairshare_control"].update().values(policy=b'{"version": 1}')
        )
        connection.execute(
            old.tables["fairshare_requests"]
            .insert()
            .values(
                id="r",
                project="a",
                server_count=1,
                servers=["r"],
                need=need,
                submitted_at=1,
                deadline=2,
                stage="waiting",
                failures=0,
                paused={},
                over_quota=False,
                reason="why",
                sealed=b"secret",
            )
        )
        hold = {"id": "h", "server": "s", "project": "a", "user": "u", "pool": "p", "host": None}
        hold |= {"resources": {"VCPU": 1}, "taken_at": 3, "request": None, "sibling": False}
        connection.execute(old.tables["fairshare_holds"].insert().values(hold))
        connection.execute(
            sa.text("ALTER TABLE fairshare_control ADD totals JSON")
        )  # as if cut short

    assert command("db", "sync", "--config-file", conf).status == 0

    with engine.connect() as connection:
        (request,) = requests.select_all(connection)
        assert request == model.Request("r", ["r"], model.Need(**need), 1, 2, reason="why")
        assert (request.need.group, requests.sealed(connection, "r")) == ("g", b"secret")
        assert records.select(connection, model.Hold) == [model.Hold(**hold)]
        assert records.policy(connection, records.control(connection)).text == b'{"version": 1}'


@pytest.fixture
def db(tmp_path):
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(write_conf(tmp_path, "api_database"))])
    made = database.Database(conf)
    made.write(schema.upgrade)
    return made


NEED = model.Need("a", "u", {"VCPU": 1}, 1, 1)


def clock_ahead_by(seconds):
    real = time.time
    return mock.patch.object(time, "time", lambda: real() + seconds)


@pytest.mark.parametrize(("writer", "reader"), [(3600, 0), (-3600, 0), (0, 3600), (-600, 600)])
def test_hosts_whose_clocks_differ_agree_on_what_time_is_left(db, writer, reader):
    def write(connection):
        soon = clock.now() + 20
        request = model.Request("r", ["r"], NEED, soon, soon, paused={"p": soon})
        requests.insert(connection, request, b"")
        requests.advance(connection, request, lease_until=soon)
        hold = model.Hold("h", "r", "a", "u", "p", None, {}, soon)
        records.insert(connection, model.Hold, [hold])
        records.set_control(connection, lease_until=soon)

    def read(connection):
        (request,), (hold,) = (
            requests.select_all(connection),
            records.select(connection, model.Hold),
        )
        assert request == requests.get(connection, "r")
        times = [request.submitted_at, request.deadline, request.lease_until, request.paused["p"]]
        times += [hold.taken_at, records.control(connection).lease_until]
        return [each - clock.now() for each in times]

    with clock_ahead_by(writer):
        db.write(write)
    with clock_ahead_by(reader):
        assert db.read(read) == pytest.approx([20] * 6, abs=3)


@pytest.mark.parametrize("text", ["\N{ROCKET}", "\ud800", "é", '"quoted"', "\\u00e9", ""])
def test_any_text_is_stored_in_ascii_and_comes_back_the_same(db, text):
    request = model.Request("r", ["r"], NEED, 1, 2, reason=text, fault=text)
    db.write(lambda connection: requests.insert(connection, request, b""))
    assert db.read(requests.select_all) == [request]
    row = db.read(lambda connection: connection.execute(tables.requests.select()).one())
    assert (row.reason + row.fault).isascii()


def test_a_leader_collects_no_garbage_under_the_lock_and_resumes_after_a_failure(db):
    lease = Lease(db, "leader")
    assert lease.lead(db.read(records.control).epoch, lambda *_: gc.isenabled()) is False
    with pytest.raises(ZeroDivisionError):
        lease.lead(db.read(records.control).epoch, lambda *_: 1 / 0)
    assert gc.isenabled()
