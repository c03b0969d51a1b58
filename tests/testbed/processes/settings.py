"""Where the cloud lives, and the configuration of its services."""

import json
import os
import secrets
from pathlib import Path

from tests.testbed import config

ROOT = Path(__file__).parents[3]
STATE = ROOT / "build" / "cloud"
NOVA_VENV = ROOT / ".venv"
OTHERS_VENV = ROOT / "build" / "venv-cloud"
HAS_GUESTS = bool(os.environ.get("GUESTS"))  # under libvirt and QEMU, not the fake hypervisor
GUEST_FILES = ROOT / "build" / "guests"

NAMES = (
    "mariadb epmd rabbitmq erlang keystone placement glance neutron nova-api fairshare-api metrics"
    " cinder galera-2 group-1 group-2 catch-up-1 catch-up-2 horizon"
)
PORTS = {name: 25300 + number for number, name in enumerate(NAMES.split())}
PORTS["galera-1"] = PORTS["mariadb"]  # which it replaces
URLS = {name: f"http://127.0.0.1:{port}" for name, port in PORTS.items()}
DATABASES = [
    "keystone",
    "placement",
    "glance",
    "neutron",
    "cinder",
    "nova_api",
    "nova_cell0",
    "nova",
]
# These have accounts of their own, which a test can lock to cause an outage.
PRIVATE_DATABASES = ["fairshare", "cell2"]

HOSTS = {"node1": "cluster", "node2": "cluster", "node3": "annex"}  # and their aggregates
IN_CELL2 = "node3"
if HAS_GUESTS:
    del HOSTS[IN_CELL2]
ADDRESSES = {host: f"127.0.0.{number}" for number, host in enumerate(HOSTS, 11)}  # for libvirt
SHELVE_TIME = 10
HOST_SIZE = {"VCPU": 16, "MEMORY_MB": 65536}
HARDWARE = {"node2": {"NUMA": 2}, "node3": {"PCI": 2}}
# Only the scheduler has these settings, as with Kolla.
FILTER_SCHEDULER = {
    "available_filters": [
        "nova.scheduler.filters.all_filters",
        "tests.testbed.site_filter.SiteFilter",
        "nova_fairshare.filters.FairShareFilter",
    ],
    "enabled_filters": f"{config.NOVA_FILTERS},SiteFilter,FairShareFilter",
    "weight_classes": f"nova.scheduler.weights.all_weighers,{config.WEIGHERS}",
}
REGION = "RegionOne"
PROJECTS = ["physics", "biology", "chemistry"]  # each has a user of the same name


def password():
    """One for every account, new for each cloud."""
    path = STATE / "password"
    if not path.exists():
        path.write_text(secrets.token_hex(12))
    return path.read_text()


def database_url(name, server="mariadb"):
    """With three bytes to a character, as OpenStack-Ansible and DevStack connect."""
    user = name if name in PRIVATE_DATABASES else "cloud"
    return f"mysql+pymysql://{user}:{password()}@127.0.0.1:{PORTS[server]}/{name}?charset=utf8"


def transport_url(vhost=""):
    return f"rabbit://cloud:{password()}@127.0.0.1:{PORTS['rabbitmq']}/{vhost}"


def credentials(user, project):
    return {
        "auth_url": f"{URLS['keystone']}/v3",
        "username": user,
        "password": password(),
        "project_name": project,
        "user_domain_name": "Default",
        "project_domain_name": "Default",
    }


def write_ini(name, sections):
    """A list gives one line per value."""
    lines = []
    for section, options in sections.items():
        lines.append(f"[{section}]")
        for key, value in options.items():
            lines += (f"{key} = {each}" for each in (value if isinstance(value, list) else [value]))
    (STATE / name).write_text("\n".join(lines) + "\n")


def write_keystone(token_seconds=3600):
    write_ini(
        "keystone.conf",
        {
            "database": {"connection": database_url("keystone")},
            "token": {"expiration": token_seconds},
            "identity": {"password_hash_rounds": 4},
            "cache": {"enabled": True, "backend": "dogpile.cache.memory"},
            "fernet_tokens": {"key_repository": STATE / "fernet"},
            "fernet_receipts": {"key_repository": STATE / "fernet"},
            "credential": {"key_repository": STATE / "credential-keys"},
        },
    )


def _with_libvirt(host, sections):
    own = {
        "compute_driver": "libvirt.LibvirtDriver",
        "my_ip": ADDRESSES[host],
        "instances_path": STATE / "instances",
        "force_config_drive": True,
        "shutdown_timeout": 180,  # an emulated guest on a busy machine is slow
    }
    return sections | {
        "DEFAULT": sections["DEFAULT"] | own,
        "compute": {"cpu_shared_set": "0-1"},  # two cores, whatever the machine has
        "libvirt": {
            "virt_type": "qemu",
            "cpu_mode": "none",
            "live_migration_inbound_addr": ADDRESSES[host],
        },
        "nova_sys_admin": {
            "helper_command": f"{NOVA_VENV}/bin/privsep-helper --config-file {STATE}/{host}.conf"
        },
        "oslo_concurrency": {"lock_path": STATE / host / "locks"},
        "pci": {},
    }


def _write_nova(service_user, authtoken, is_stock):
    common = {
        "DEFAULT": {
            "my_ip": "127.0.0.1",
            "state_path": STATE,
            "transport_url": transport_url(),
            "report_interval": 5,
            "manager_shutdown_timeout": 1,
        },
        "oslo_concurrency": {"lock_path": STATE / "locks"},
        "placement": service_user,
        "neutron": service_user,
        "service_user": service_user | {"send_service_user_token": True},
        "notifications": {"notification_format": "unversioned"},
        "vnc": {"enabled": False},
        "pci": config.PCI,
    }
    controller = {
        "api_database": {"connection": database_url("nova_api")},
        "database": {"connection": database_url("nova")},
        "fairshare_database": {"connection": database_url("fairshare")},
        "keystone_authtoken": authtoken,
        "api": {"response_validation": "ignore"},
        "quota": {"instances": -1, "cores": -1, "ram": -1},
        "scheduler": {"workers": 1 if HAS_GUESTS else 2},
        "conductor": {"workers": 1},
        "fairshare": {
            "policy_file": STATE / "fairshare.json",
            "key_file": STATE / "fairshare.key",
            "replay_timeout": 30,
            "start_timeout": 60,
            "preempt_notice": 5,
            "shelve_time": SHELVE_TIME,
            "move_config_drives": HAS_GUESTS,  # each guest has one, and can do without it
        },
    }
    if is_stock:
        del controller["fairshare"], controller["fairshare_database"]
    write_ini("nova.conf", common | controller)
    write_ini("second.conf", {})
    write_ini("scheduler.conf", {} if is_stock else {"filter_scheduler": FILTER_SCHEDULER})
    write_ini("metrics.conf", {"fairshare": {"metrics_port": PORTS["metrics"]}})
    write_ini(
        "cell2.conf",
        {
            "DEFAULT": {"transport_url": transport_url("cell2")},
            "database": {"connection": database_url("cell2")},
        },
    )
    for host in HOSTS:
        (STATE / host).mkdir()
        own = {
            "host": host,
            "state_path": STATE / host,
            "transport_url": transport_url("cell2" if host == IN_CELL2 else ""),
            "compute_driver": "fake.DownloadingDriver",
            "reserved_host_memory_mb": 0,
            "cpu_allocation_ratio": 1.0,
            "initial_cpu_allocation_ratio": 1.0,
            "ram_allocation_ratio": 1.0,
            "vif_plugging_timeout": 0,
        }
        sections = common | {"DEFAULT": common["DEFAULT"] | own}
        write_ini(f"{host}.conf", _with_libvirt(host, sections) if HAS_GUESTS else sections)
    names = {"localhost": "127.0.0.1", **ADDRESSES}
    (STATE / "hosts").write_text("".join(f"{address} {name}\n" for name, address in names.items()))


def write_all(is_stock):
    service_user = {"auth_type": "password", **credentials("service", "service")}
    authtoken = service_user | {
        "www_authenticate_uri": service_user["auth_url"],
        "service_token_roles_required": True,
    }
    # A cached token would be accepted after it has expired, and hide what a long wait does.
    uncached = authtoken | {"token_cache_time": -1}
    write_keystone()
    _write_nova(service_user, authtoken, is_stock)
    write_ini(
        "placement.conf",
        {
            "placement_database": {"connection": database_url("placement")},
            "keystone_authtoken": authtoken,
        },
    )
    write_ini(
        "glance-api.conf",
        {
            "DEFAULT": {"enabled_backends": "files:file"},
            "database": {"connection": database_url("glance")},
            "keystone_authtoken": uncached,
            "paste_deploy": {"flavor": "keystone"},
            "glance_store": {"default_backend": "files"},
            "files": {"filesystem_store_datadir": STATE / "images"},
            "os_glance_tasks_store": {"filesystem_store_datadir": STATE / "image-tasks"},
            "os_glance_staging_store": {"filesystem_store_datadir": STATE / "image-staging"},
            "oslo_concurrency": {"lock_path": STATE / "locks"},
        },
    )
    write_ini(
        "neutron.conf",
        {
            "DEFAULT": {
                "core_plugin": "ml2",
                "transport_url": transport_url(),
                "state_path": STATE,
                "api_paste_config": OTHERS_VENV / "etc/neutron/api-paste.ini",
                "notify_nova_on_port_status_changes": False,
                "notify_nova_on_port_data_changes": False,
                "dhcp_agent_notification": False,
            },
            "database": {"connection": database_url("neutron")},
            "keystone_authtoken": uncached,
            "ml2": {
                "type_drivers": "local",
                "tenant_network_types": "local",
                "mechanism_drivers": "agentless",
            },
            "oslo_concurrency": {"lock_path": STATE / "locks"},
        },
    )
    write_ini(
        "cinder.conf",
        {
            "DEFAULT": {
                "my_ip": "127.0.0.1",
                "transport_url": transport_url(),
                "state_path": STATE,
                "api_paste_config": OTHERS_VENV / "etc/cinder/api-paste.ini",
                "enabled_backends": "diskless",
            },
            "diskless": {"volume_driver": "tests.testbed.processes.diskless.Driver"},
            "database": {"connection": database_url("cinder")},
            "keystone_authtoken": uncached,
            "oslo_concurrency": {"lock_path": STATE / "locks"},
        },
    )
    (STATE / "glance-api-paste.ini").symlink_to(OTHERS_VENV / "etc/glance/glance-api-paste.ini")
    (STATE / "api-paste.ini").symlink_to(NOVA_VENV / "etc/nova/api-paste.ini")
    (STATE / "rabbitmq.conf").write_text(
        f"listeners.tcp.1 = 127.0.0.1:{PORTS['rabbitmq']}\n"
        f"default_user = cloud\ndefault_pass = {password()}\n"
    )
    # Neutron finds mechanism drivers by entry point.
    package = STATE / "python" / "agentless-1.dist-info"
    package.mkdir(parents=True)
    (package / "METADATA").write_text("Name: agentless\nVersion: 1\n")
    (package / "entry_points.txt").write_text(
        "[neutron.ml2.mechanism_drivers]\nagentless = tests.testbed.processes.agentless:Driver\n"
    )
    clouds = {name: {"auth": credentials(name, name)} for name in ("admin", *PROJECTS)}
    (STATE / "clouds.yaml").write_text(json.dumps({"clouds": clouds}, indent=2))
    if not is_stock:
        config.write_policy(STATE, {"version": 1})
