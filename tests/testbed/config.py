"""The files that an operator would write."""

import json
import os

GPU = {"vendor_id": "10de", "product_id": "20b5"}
GPU_CLASS = "CUSTOM_PCI_10DE_20B5"
PCI = {
    "device_spec": json.dumps(GPU),
    "alias": json.dumps(GPU | {"name": "a100", "device_type": "type-PCI"}),
}

NOVA = """\
[DEFAULT]
host = controller
my_ip = 127.0.0.1
state_path = {folder}
log_file = {folder}/nova.log
transport_url = fake:/
# Each service starts all its threads, which then poll. With 64 each, they starve one process.
executor_thread_pool_size = 16
compute_driver = fake.CloudDriver
reserved_host_memory_mb = 0
cpu_allocation_ratio = 1.0
initial_cpu_allocation_ratio = 1.0
ram_allocation_ratio = 1.0
disk_allocation_ratio = 1.0
vif_plugging_timeout = 0
periodic_enable = false
manager_shutdown_timeout = 0
service_down_time = 600

[api]
response_validation = ignore

[compute]
# Or a compute service may learn of a provider that a test adds for a moment, and then miss it.
resource_provider_association_refresh = 0

[wsgi]
api_paste_config = {folder}/api-paste.ini

[oslo_concurrency]
lock_path = {folder}

[api_database]
connection = sqlite:///{folder}/api.db?timeout=60
sqlite_synchronous = false

[database]
connection = sqlite:///{folder}/cell1.db?timeout=60
sqlite_synchronous = false

[placement]
auth_type = admin_token
token = admin
endpoint = {placement}
endpoint_override = {placement}

[pci]
device_spec = {device_spec}
alias = {alias}

[quota]
instances = -1
cores = -1
ram = -1
server_groups = -1

[notifications]
notification_format = unversioned
"""

PACKING_ONLY = """
[filter_scheduler]
weight_classes = nova.scheduler.weights.all_weighers,nova_fairshare.weights.PackingWeigher
"""

FAIRSHARE = """
[filter_scheduler]
available_filters = nova.scheduler.filters.all_filters
available_filters = nova_fairshare.filters.FairShareFilter
available_filters = tests.testbed.site_filter.SiteFilter
enabled_filters = {filters},SiteFilter,FairShareFilter
weight_classes = nova.scheduler.weights.all_weighers,{weighers}

[fairshare]
policy_file = {folder}/fairshare.json
key_file = {folder}/fairshare.key
poll_interval = 0.3
shelve_time = 3
"""

NOVA_FILTERS = (
    "ComputeFilter,ComputeCapabilitiesFilter,ImagePropertiesFilter,"
    "ServerGroupAntiAffinityFilter,ServerGroupAffinityFilter,NUMATopologyFilter,"
    "PciPassthroughFilter,AggregateInstanceExtraSpecsFilter,AggregateMultiTenancyIsolation,"
    "SameHostFilter"
)
WEIGHERS = "nova_fairshare.weights.FairShareWeigher,nova_fairshare.weights.PackingWeigher"

# Nova's own pipeline without Keystone: the client sends the headers that Keystone would add.
PASTE = """\
[composite:osapi_compute]
use = call:nova.api.openstack.urlmap:urlmap_factory
/v2.1: compute

[pipeline:compute]
pipeline = request_id faults context api

[filter:request_id]
paste.filter_factory = nova.api.compute_req_id:ComputeReqIdMiddleware.factory

[filter:faults]
paste.filter_factory = nova.api.openstack:FaultWrapper.factory

[filter:context]
paste.filter_factory = nova.api.auth:NovaKeystoneContext.factory

[app:api]
paste.app_factory = nova.api.openstack.compute:APIRouterV21.factory
"""

PLACEMENT = """\
[api]
auth_strategy = noauth2

[placement_database]
connection = sqlite:///{folder}/placement.db?timeout=60
sqlite_synchronous = false
sync_on_startup = true
"""

# How far the operator has gone: Nova as it comes, then the three steps of the README.
STEPS = {"stock": "", "packing": PACKING_ONLY, "limits": FAIRSHARE, "queue": FAIRSHARE}


def write_nova_conf(folder, step, placement_url):
    text = (NOVA + STEPS[step]).format(
        folder=folder, placement=placement_url, filters=NOVA_FILTERS, weighers=WEIGHERS, **PCI
    )
    (folder / "nova.conf").write_text(text)
    (folder / "api-paste.ini").write_text(PASTE)
    return str(folder / "nova.conf")


def write_placement_conf(folder):
    (folder / "placement.conf").write_text(PLACEMENT.format(folder=folder))
    return str(folder / "placement.conf")


def write_policy(folder, text):
    (folder / "next.json").write_text(text if isinstance(text, str) else json.dumps(text))
    os.replace(folder / "next.json", folder / "fairshare.json")
