"""What the guests of the fake hypervisor do: they work, write to their consoles and power off."""

import contextlib
import time
from types import SimpleNamespace
from unittest import mock

from nova import exception, objects
from nova.compute import power_state

from nova_fairshare.nova_compat import shelving
from tests.testbed.in_process.services import CloudDriver

DONE = "job 7 is over\nfairshare: done\nreboot: Power down"


@contextlib.contextmanager
def acting(cloud):
    """A guest does nothing unless it is in `busy`. Hosts have been up for a month."""
    measure = CloudDriver.get_instance_diagnostics

    def diagnostics(driver, instance):
        found = measure(driver, instance)
        guests.measured.append(instance.uuid)
        if instance.uuid in guests.unmeasurable:
            raise NotImplementedError
        if instance.uuid in guests.busy:
            found.cpu_details[0].time = time.monotonic_ns()
        return found

    def console_of(driver, context, instance):
        is_off = driver.get_info(instance).state == power_state.SHUTDOWN
        if is_off and not guests.has_serial_console:
            raise exception.ConsoleNotAvailable
        guests.read.append(instance.uuid)
        return guests.consoles.get(instance.uuid, "")

    def power_off(server, console=DONE):
        """As Nova's periodic task sees it."""
        guests.consoles[server] = console
        with shelving.in_cell(server) as cell:
            instance = objects.Instance.get_by_uuid(cell, server)
            manager = cloud.computes[instance.host].manager
            manager.driver.power_off(instance)
            manager._sync_instance_power_state(cell, instance, power_state.SHUTDOWN)

    guests = SimpleNamespace(busy=set(), unmeasurable=set(), measured=[], power_off=power_off)
    guests.consoles, guests.read, guests.has_serial_console = {}, [], True
    guests.uptime = "30 days,  2:05"
    with mock.patch.multiple(
        CloudDriver,
        get_instance_diagnostics=diagnostics,
        get_console_output=console_of,
        get_host_uptime=lambda _: f" 09:00:00 up {guests.uptime},  0 users,  load average: 0.1",
    ):
        yield guests
