"""Nova's other quota driver, with oslo.limit's own stand-in for Keystone."""

from oslo_limit import fixture as limits

UNLIMITED = ["servers", "class:MEMORY_MB", "class:DISK_GB", "server_metadata_items"]
UNLIMITED += ["server_injected_files", "server_injected_file_content_bytes"]


def test_a_request_over_a_unified_limit_keeps_waiting(admin, alice, full, override):
    override("driver", "nova.quota.UnifiedLimitsDriver", "quota")
    override("endpoint_id", "compute", "oslo_limit")
    registered = dict.fromkeys(UNLIMITED, 100_000) | {"class:VCPU": 4, "servers": 2}
    with limits.LimitFixture(registered, {}):
        first, second = alice.create("c4"), alice.create("c4")
        for server in (first, second):
            alice.wait_for_reason(server, "capacity")

        admin.delete(full["h1"])

        alice.wait_for(first, "ACTIVE")
        alice.wait_for_reason(second, "quota")
        alice.delete(first)
        alice.wait_for(second, "ACTIVE")
