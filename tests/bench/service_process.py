"""A queue service, a scheduler and a filter of either release, which `scale.py` drives.

It reads the name of a method per line, and answers with a line of JSON.
"""

from nova_fairshare.nova_compat import process

# isort: split
import dataclasses
import json
import os
import statistics
import sys
import threading
import time
import traceback
import uuid
from unittest import mock

import oslo_messaging
import sqlalchemy as sa
from nova import context, objects, service
from nova.db import migration
from nova.scheduler import filters, weights
from nova.virt import fake
from oslo_serialization import jsonutils

from nova_fairshare.cmd import queue_service
from nova_fairshare.conf import CONF
from nova_fairshare.db import database, records, schema, tables
from nova_fairshare.filters import FairShareFilter
from nova_fairshare.model import Hold
from nova_fairshare.nova_compat import placement, rpc
from nova_fairshare.observe.recorder import Recorder
from nova_fairshare.queue.dispatch import Dispatcher
from nova_fairshare.queue.service import QueueService
from tests.bench import large_cloud, nova_objects
from tests.bench.timing import median_seconds, seconds


def providers_from_the_tables():
    """For the first pass, which is not timed. It would make two calls to Placement per host."""
    engine = sa.create_engine(CONF.database.connection.replace("/cell1", "/placement"))
    names, answers = {number: name for name, number in large_cloud.CLASSES.items()}, {}
    with engine.connect() as db:
        roots = {}
        for number, name, generation in db.execute(
            sa.text("SELECT id, uuid, generation FROM resource_providers")
        ):
            inventories = {
                each: {"total": size, "max_unit": size, "reserved": 0, "allocation_ratio": 1}
                for each, size in large_cloud.HOST.items()
            }
            answers[f"/resource_providers/{name}/inventories"] = {"inventories": inventories}
            answers[f"/resource_providers/{name}/allocations"] = {
                "allocations": roots.setdefault(number, {}),
                "resource_provider_generation": generation,
            }
        query = "SELECT resource_provider_id, consumer_id, resource_class_id, used FROM allocations"
        for root, consumer, kind, used in db.execute(sa.text(query)):
            roots[root].setdefault(consumer, {"resources": {}})["resources"][names[kind]] = used
    get = placement._get
    return mock.patch.object(
        placement, "_get", lambda url, **more: answers.get(url) or get(url, **more)
    )


def remembering(ask):
    """The scheduler's work is not the service's, though both are in this process. Every request
    here may use the same hosts, so one answer serves for all. It is still decoded each time."""
    first = {}

    def ask_once(method, servers):
        if servers and not first:
            reply = ask(method, servers=servers[:1])
            first.update(answer=json.dumps(reply["answers"][servers[0]]), reply=json.dumps(reply))
        if not servers:
            return ask(method, servers=[])
        answers = {server: json.loads(first["answer"]) for server in servers}
        return json.loads(first["reply"]) | {"answers": answers}

    return ask_once


class Commands:
    def __init__(self):
        self._db = database.Database(CONF)
        self._db.write(schema.upgrade)
        self._locked, self._sent = [], []
        rpc.send = lambda *_: self._sent.append(time.time())  # the driver plays the conductor

    def create_schemas(self):
        admin = context.get_admin_context()
        migration.db_sync(database="api")
        ids = {"cell0": objects.CellMapping.CELL0_UUID, "cell1": str(uuid.uuid4())}
        for name, cell_id in ids.items():
            url = CONF.database.connection.replace("/cell1", f"/{name}")
            cell = objects.CellMapping(
                admin, uuid=cell_id, name=name, transport_url="none:///", database_connection=url
            )
            cell.create()
            with context.target_cell(admin, cell) as in_cell:
                migration.db_sync(context=in_cell)

    def start(self):
        self._scheduler = service.Service.create("bench", "nova-scheduler", "scheduler")
        self._scheduler.start()
        hosts = self._scheduler.manager.host_manager
        for mapping in objects.HostMappingList.get_all(context.get_admin_context()):
            # As the hosts would report, or the scheduler asks the database each time.
            hosts._instance_info[mapping.host] = {"instances": {}, "updated": True}
        rpc.ask_scheduler = remembering(rpc.ask_scheduler)
        self._service = QueueService()
        exclusively = self._service.db.exclusively

        def timed(work, *more):
            began = []
            result = exclusively(lambda db: (began.append(time.time()), work(db))[1], *more)
            self._locked.append(time.time() - began[-1])
            return result

        self._service.db.exclusively = timed
        queue_service.tune_interpreter()
        with providers_from_the_tables():
            self.whole_pass()

    def whole_pass(self):
        """Gives whether the scheduler has answered for every request."""
        self._service.run_pass()
        filters = self._service._observer.eligibility.filters
        return not filters.stale and not filters.is_scheduler_down

    def woken_pass(self):
        """Its seconds without and with sending the replays, and those under the lock."""
        self._locked.clear()
        run, sending = Dispatcher.run, []
        with mock.patch.object(
            Dispatcher, "run", lambda it: sending.append(seconds(lambda: run(it))) or False
        ):
            whole = seconds(lambda: self._service.run_pass(sweep=False))
        return whole - sum(sending), whole, sum(self._locked)

    def run(self):
        """Without the daily audit of usage, which would begin at once."""
        Recorder._audit_cells = lambda *_, **__: None
        threading.Thread(target=self._service.run, args=[threading.Event()]).start()

    def answer_diagnostics(self):
        """As the hosts would. The call and its answer are encoded as for the message bus."""
        found = jsonutils.dumps(
            fake.FakeDriver.get_instance_diagnostics(None, None).obj_to_primitive()
        )
        send = oslo_messaging.Transport._send

        def answer(transport, target, context, message, **options):
            if message["method"] != "get_instance_diagnostics":
                return send(transport, target, context, message, **options)
            self._sent.append(len(jsonutils.dumps([context, message])))
            return jsonutils.loads(found)

        oslo_messaging.Transport._send = answer

    def skip_showing(self):
        """From now on, count the reasons and estimates as shown. Writing them to Nova takes many
        minutes."""
        leader, table = self._service._leader, tables.requests
        update = table.update().where(table.c.id == sa.bindparam("request"))

        def show_all():
            shown, estimates = {}, leader._estimates
            for unshown in leader._dispatcher._unshown:
                shown |= unshown
                unshown.clear()
            estimates._shown |= {id: at for id, at in estimates._unshown.items() if at}
            estimates._unshown.clear()
            if rows := [{"request": id, "reason": reason} for id, reason in shown.items()]:
                self._db.write(lambda db: db.execute(update, rows))
            for it in leader.parked.among(shown):
                leader.parked.put(it.id, dataclasses.replace(it, reason=shown[it.id]))
            return False

        leader._dispatcher.show_next = show_all

    def owes_a_forecast(self):
        return self._service._leader._forecaster._has_changed

    def take_figures(self):
        figures = {"cpu": time.process_time(), "sent": self._sent[:], "locked": self._locked[:]}
        self._sent.clear()
        self._locked.clear()
        return figures

    def plugins_share(self):
        """Of a whole `select_destinations`, and how long that takes."""
        manager = self._scheduler.manager
        weighers = manager.host_manager.weighers
        ours = [each for each in weighers if type(each).__module__.startswith("nova_fairshare")]
        weigh, real = weights.HostWeightHandler().get_weighed_objects, FairShareFilter.filter_all
        shares, wholes = [], []
        for _ in range(5):
            spec, spent = nova_objects.request_spec(), []

            def timed(it, hosts, spec, spent=spent):
                hosts, began = list(hosts), time.perf_counter()
                passed = real(it, hosts, spec)
                spent += [time.perf_counter() - began, passed]
                return passed

            def select(spec=spec):
                ids = [spec.instance_uuid]
                manager.select_destinations(spec._context, None, None, spec, ids, True, False)

            with mock.patch.object(FairShareFilter, "filter_all", timed):
                wholes.append(seconds(select))
            filtering, passed = spent
            both, neither = median_seconds(
                *(lambda w=w, p=passed, s=spec: weigh(w, p, s) for w in (ours, [])), repeat=3
            )
            shares.append((filtering + both - neither) / wholes[-1])
            placement.release([spec.instance_uuid])
            self.whole_pass()
        return statistics.median(shares), statistics.median(wholes)

    def filter_beside_stock(self):
        """With 1,000 holds that a round has counted. First between rounds, then after each."""
        spec, hosts = nova_objects.request_spec(), nova_objects.host_states(1000)
        taken = [
            Hold(
                *[str(uuid.uuid4())] * 2,
                "p2",
                "u",
                "default",
                it.host,
                {"VCPU": 1},
                1,
                counted=True,
            )
            for it in hosts
        ]
        self._db.write(lambda db: records.insert(db, Hold, taken))

        def prepare(db, rounds):
            db.execute(tables.holds.delete().filter_by(server=spec.instance_uuid))
            epoch = records.control(db).epoch + rounds
            records.set_control(db, epoch=epoch, lease_until=time.time() + 20)
            db.execute(tables.hosts.update().filter_by(name="h1").values(epoch=epoch))
            spec._context = context.get_admin_context()

        sift, ours = filters.HostFilterHandler().get_filtered_objects, [FairShareFilter()]
        assert sift(ours, hosts, spec)
        times = [
            median_seconds(
                lambda: sift(ours, hosts, spec),
                lambda: sift(nova_objects.STOCK_FILTERS, hosts, spec),
                before=lambda count=count: self._db.write(lambda db: prepare(db, count)),
                repeat=101,
            )
            for count in (0, 1)
        ]
        self._db.write(lambda db: db.execute(tables.holds.delete()))
        return times


if __name__ == "__main__":
    answers, sys.stdout = sys.stdout, sys.stderr
    process.set_up()
    commands = Commands()
    try:
        for line in sys.stdin:
            print(json.dumps(getattr(commands, line.strip())()), file=answers, flush=True)
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)  # Nova's threads would keep the process alive
