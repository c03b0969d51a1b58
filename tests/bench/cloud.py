"""On the cloud of real processes: how soon free room is used, and how fast a queue drains."""

import statistics
import time
from concurrent.futures import ThreadPoolExecutor

from tests.testbed.client import until
from tests.testbed.processes import api, ledger, settings

SAMPLES = 9
SERVERS = 45


def count(sql):
    return next(iter(ledger.execute(sql)[0].values()))


def time_until(probe):
    until(probe, "the cloud", timeout=300, interval=0.02)
    return time.monotonic()


def active_count():
    return sum(
        count(f"SELECT COUNT(*) FROM {cell}.instances WHERE vm_state = 'active' AND NOT deleted")
        for cell in ("nova", "cell2")
    )


def delete_all(admin):
    for server in admin.list_all(detail=False):
        admin.delete(server["id"])
    until(lambda: not ledger.rows("claims"), "an empty cloud", timeout=300)


def reaction_times(admin, user):
    """From the allocation's going in Placement to the replay's being sent."""
    running = [user.boot("c16") for _ in settings.HOSTS]
    for sample in range(SAMPLES):
        waiting = user.create("c16")
        user.wait_for_reason(waiting, "capacity")
        time.sleep(sample / SAMPLES)  # spreads the samples over the service's poll interval
        leaving = running.pop(0)
        user.delete(leaving)
        held = f"SELECT COUNT(*) FROM placement.allocations WHERE consumer_id = '{leaving}'"
        unsent = "SELECT COUNT(*) FROM fairshare.fairshare_requests WHERE token IS NULL"
        freed = time_until(lambda sql=held: not count(sql))
        yield time_until(lambda sql=unsent: not count(sql)) - freed
        running.append(user.wait_for(waiting, "ACTIVE")["id"])
    delete_all(admin)


def create_all(user):
    with ThreadPoolExecutor(10) as threads:
        list(threads.map(lambda _: api.nova("physics", user.token).create("c1"), range(SERVERS)))


def rate_since(began):
    until(lambda: active_count() == SERVERS, "the servers", timeout=300, interval=0.2)
    return SERVERS / (time.monotonic() - began)


def main():
    admin, user = api.nova("admin"), api.nova("physics")
    times = list(reaction_times(admin, user))
    print(
        f"From free room to the replay: median {statistics.median(times):.2f} s, "
        f"longest {max(times):.2f} s of {SAMPLES}"
    )

    began = time.monotonic()
    create_all(user)
    plain = rate_since(began)
    delete_all(admin)

    ledger.limit_everyone("0%")
    create_all(user)
    until(lambda: len(ledger.rows("requests")) == SERVERS, "the servers to park", timeout=300)
    began = time.monotonic()
    ledger.publish()
    queued = rate_since(began)
    delete_all(admin)
    print(
        f"{SERVERS} servers: {queued:.2f} a second from the queue, {plain:.2f} as plain creates, "
        f"{queued / plain:.0%}"
    )


if __name__ == "__main__":
    main()
