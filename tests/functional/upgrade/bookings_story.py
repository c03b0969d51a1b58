"""A member's bookings that commit cfc23c3 accepts, and that later releases would refuse."""

from tests.testbed.in_process import ledger

PROJECT, USER = "a" * 32, "b" * 32
HOSTS = {f"h{n}": {"VCPU": 8, "MEMORY_MB": 16384} for n in range(1, 5)}
MAY_BOOK = {"resources": {"VCPU": 8}, "hours": 40, "ahead": "90d"}
POLICY = {
    "version": 1,
    "pools": {"default": {"price": {"VCPU": 1}, "groups": {"*": {"may_book": MAY_BOOK}}}},
    "credits": {"groups": {"*": {"budget": {"amount": 1000, "charge": "launch"}}}},
}
SHOWN = ("booking list",)


def leave_work(cloud):
    def operator(line):
        cloud._manage("booking", *line.split(), "--config-file", cloud.conf_file)

    def book(name, window):
        room = f"--project {PROJECT} --user {USER} --resources VCPU=8"
        operator(f"create {room} --description {name} {window}")

    ledger.wait_for_passes(cloud)
    for number, host in enumerate(HOSTS):  # too short, and each keeps another host
        daily = f"--from 2025-01-01T01:{number}0 --for 1s --repeat daily --until 2025-01-20"
        book(f"second-{host}", f"{daily} --hosts {host}")
    book("offset", "--from 2025-01-06T09:00+10:00 --for 1h --repeat weekdays --until 2025-01-12")
    book("deleted", "--from now --for 50m")
    operator("delete deleted")
    ledger.wait_for_passes(cloud)
    return {}
