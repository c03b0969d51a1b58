"""Starts the cloud. Nova keeps its settings in globals, so a process can have only one.

Nova, Placement and nova-fairshare are the real ones. The hypervisor is Nova's fake driver, Glance,
Neutron and Cinder are Nova's own test fixtures, and oslo.messaging passes messages in memory.
"""

from nova_fairshare.nova_compat import process

# isort: split
import contextlib
import io
import sys
import threading
from typing import ClassVar
from unittest import mock

import fixtures
import os_traits
from nova import context, exception, objects, service
from nova.api import wsgi
from nova.compute import rpcapi as compute_rpcapi
from nova.db import migration
from nova.virt import fake
from oslo_config import cfg
from placement import conf as placement_conf
from placement import db_api as placement_db
from placement import deploy

from nova_fairshare.cmd import conductor, main
from nova_fairshare.queue.service import QueueService
from tests.testbed import config, hardware
from tests.testbed.in_process import plumbing

# Importing Nova's tests would choose between eventlet and threads a second time.
with mock.patch("nova.monkey_patch.patch", create=True):
    from nova.tests import fixtures as nova_fixtures


class CloudDriver(fake.FakeDriver):
    """Nova's fake hypervisor, in any size, with VGPUs on a child provider."""

    sizes: ClassVar = {}  # host: resources
    spawned: ClassVar = []  # what each call of spawn() was given

    def init_host(self, host):
        super().init_host(host)
        size = self.sizes[host]
        self.vcpus, self.memory_mb, self.local_gb = size["VCPU"], size["MEMORY_MB"], 2000
        self.resources = fake.Resources(self.vcpus, self.memory_mb, self.local_gb)
        self.host_status_base["disk_available_least"] = None

    def get_available_resource(self, nodename):
        return hardware.add_to(super().get_available_resource(nodename), self.sizes[nodename])

    def update_provider_tree(self, provider_tree, nodename, allocations=None):
        super().update_provider_tree(provider_tree, nodename, allocations)
        if more := self.sizes[nodename].get("inventory"):
            provider_tree.update_inventory(nodename, provider_tree.data(nodename).inventory | more)
        if gpus := self.sizes[nodename].get("VGPU"):
            child = f"{nodename}_gpu"
            if not provider_tree.exists(child):
                provider_tree.new_child(child, nodename)
            provider_tree.update_inventory(child, {"VGPU": {"total": gpus}})
            provider_tree.add_traits(child, os_traits.OWNER_NOVA)

    def power_off(self, instance, *args, **kwargs):
        """As for libvirt, a guest that has been destroyed is off."""
        with contextlib.suppress(exception.InstanceNotFound):
            super().power_off(instance, *args, **kwargs)

    def spawn(self, context, instance, image_meta, injected_files, admin_password, *args, **kwargs):
        super().spawn(
            context, instance, image_meta, injected_files, admin_password, *args, **kwargs
        )
        self.spawned.append(
            {
                "server": instance.uuid,
                "token": context.auth_token,
                "password": admin_password,
                "keys": [pair.public_key for pair in instance.keypairs],
            }
        )


@contextlib.contextmanager
def first_build_failing(before=lambda: None):
    """Makes Nova move the next build to another host. Gives the hosts that it has tried."""
    spawn, tried = CloudDriver.spawn, []

    def fail_once(driver, *arguments, **options):
        tried.append(driver._host)
        if len(tried) == 1:
            before()
            raise exception.ComputeResourcesUnavailable(reason="a broken host")
        spawn(driver, *arguments, **options)

    with mock.patch.object(CloudDriver, "spawn", fail_once):
        yield tried


class Glance(nova_fixtures.GlanceFixture):
    """With the real one's protection of images, and its report of the caller's quota."""

    def setUp(self):
        super().setUp()
        self.test.stub_out(
            "nova.image.glance.GlanceClientWrapper.call",
            lambda _, context, version, method, controller: getattr(self, method)(context),
        )

    def get_usage(self, context):
        return {}

    def delete(self, context, image_id):
        if self.images.get(image_id, {}).get("protected"):
            raise exception.ImageNotAuthorized(image_id=image_id)
        super().delete(context, image_id)


class _FixtureHost(fixtures.Fixture):
    """The part of Nova's TestCase that its fixtures call."""

    def stub_out(self, name, replacement):
        self.useFixture(fixtures.MonkeyPatch(name, replacement))

    def flags(self, group=None, **values):
        self.useFixture(nova_fixtures.ConfPatcher(group=group, **values))


class Cloud:
    def __init__(self, folder, hosts, step="queue", policy=None):
        self.folder = folder
        self._queue = None
        plumbing.serialise_writers()
        for name in ("api", "cell0", "cell1", "placement"):
            plumbing.create_database(folder / f"{name}.db")
        self.placement_url = self._start_placement()
        self.conf_file = config.write_nova_conf(folder, step, self.placement_url)
        self._set_up_nova()

        has_ledger = step in ("limits", "queue")
        if has_ledger:
            config.write_policy(folder, policy or {"version": 1})
            self._manage("db", "sync", "--config-file", self.conf_file)
        if step == "queue":
            self._manage("key", "create", str(folder / "fairshare.key"))
            process.use_conductor_manager(conductor.MANAGER)
        self.conductor = self._start("conductor", "controller")
        self.scheduler = self._start("scheduler", "controller")
        CloudDriver.sizes.update(hosts)
        second_topic = getattr(compute_rpcapi, "RPC_TOPIC_ALT", None)  # from Nova 33
        more = {"topic_alt": second_topic} if second_topic else {}
        self.computes = {host: self._start("compute", host, **more) for host in hosts}
        objects.host_mapping.discover_hosts(context.get_admin_context())
        self.url = plumbing.serve(wsgi.Loader().load_app("osapi_compute")) + "/v2.1"
        if has_ledger:
            self.start_queue()

    def _start_placement(self):
        conf = cfg.ConfigOpts()
        placement_conf.register_opts(conf)
        conf([], default_config_files=[config.write_placement_conf(self.folder)])
        placement_db.configure(conf)
        return plumbing.serve(deploy.loadapp(conf))

    def _set_up_nova(self):
        with mock.patch.object(sys, "argv", ["nova", "--config-file", self.conf_file]):
            process.set_up()
        fake.CloudDriver = CloudDriver
        host = _FixtureHost()
        host.setUp()
        self.glance = host.useFixture(Glance(host))
        host.useFixture(nova_fixtures.NeutronFixture(host))
        host.useFixture(nova_fixtures.CinderFixture(host))
        host.useFixture(nova_fixtures.ComputeNodeIdFixture())
        host.stub_out("nova.api.openstack.identity.verify_project_id", lambda *_: True)

        admin = context.get_admin_context()
        migration.db_sync(database="api")
        uuids = {"cell0": objects.CellMapping.CELL0_UUID, "cell1": "c" * 8 + "-0000" * 4 + "c" * 8}
        for name, uuid in uuids.items():
            cell = objects.CellMapping(
                admin,
                uuid=uuid,
                name=name,
                transport_url="none:///",
                database_connection=f"sqlite:///{self.folder}/{name}.db?timeout=60",
            )
            cell.create()
            with context.target_cell(admin, cell) as in_cell:
                migration.db_sync(context=in_cell)

    @staticmethod
    def _manage(*arguments):
        with contextlib.redirect_stdout(io.StringIO()):
            assert main.run(arguments) == 0

    @staticmethod
    def _start(topic, host, **more):
        started = service.Service.create(host=host, binary=f"nova-{topic}", topic=topic, **more)
        started.start()
        return started

    @property
    def is_queue_running(self):
        return self._queue is not None

    def clean_up_evacuations(self, host):
        """What a compute service does when it starts again after an outage."""
        manager, admin = self.computes[host].manager, context.get_admin_context()
        manager._destroy_evacuated_instances(admin, manager._get_nodes(admin))

    def sync_scheduler(self):
        """What each compute service does every two minutes. Until then, the scheduler may list
        servers that have left a host."""
        admin, hosts = context.get_admin_context(), self.scheduler.manager.host_manager
        for host in self.computes:
            servers = objects.InstanceList.get_uuids_by_host(admin, host)
            hosts.sync_instance_info(admin, host, servers)

    def set_inventory(self, host, **inventory):
        """Have the host's driver report these classes too."""
        CloudDriver.sizes[host] = CloudDriver.sizes[host] | {"inventory": inventory}
        self.computes[host].manager.update_available_resource(context.get_admin_context())

    def stop(self):
        self.stop_queue()
        for started in (self.conductor, self.scheduler, *self.computes.values()):
            started.stop()

    def start_queue(self):
        self.queue = queue = QueueService()
        stop, run_pass = threading.Event(), queue._run_pass

        def counting_sweeps(sweep):
            is_leading = run_pass(sweep)
            with open(self.folder / "sweeps", "a") as count:
                count.write("." * (sweep and is_leading))
            return is_leading

        queue._run_pass = counting_sweeps
        queue.run_pass()
        self._queue = stop, threading.Thread(target=queue.run, args=[stop], daemon=True)
        self._queue[1].start()

    def stop_queue(self):
        stop, thread = self._queue
        stop.set()
        thread.join()
        self._queue = None
