"""A start-up check of the Nova internals that this package relies on."""

import inspect
import pkgutil

# Each name, with the parameters that it must still take.
INTERNALS = {
    "nova.conductor.manager:ComputeTaskManager._bury_in_cell0": (
        "context request_spec exc build_requests block_device_mapping tags"
    ),
    "nova.conductor.manager:ComputeTaskManager._delete_build_request": "build_request",
    "nova.conductor.manager:ComputeTaskManager._map_instance_to_cell": "instance cell",
    "nova.conductor.manager:ComputeTaskManager._schedule_instances": (
        "context request_spec instance_uuids return_alternates"
    ),
    "nova.conductor.manager:ComputeTaskManager.schedule_and_build_instances": (
        "context build_requests request_specs image admin_password injected_files "
        "requested_networks block_device_mapping tags"
    ),
    "nova.conductor.manager:ComputeTaskManager.unshelve_instance": "context instance request_spec",
    "nova.conductor.manager:ComputeTaskManager.rebuild_instance": (
        "context instance orig_image_ref orig_sys_metadata recreate"
    ),
    "nova.conductor.manager:ComputeTaskManager._cold_migrate": "context instance flavor",
    "nova.compute.api:API.confirm_resize": "context instance",
    "nova.compute.rpcapi:ComputeAPI.get_instance_diagnostics": "ctxt instance",
    "nova.compute.rpcapi:ComputeAPI.get_console_output": "ctxt instance tail_length",
    "nova.compute.rpcapi:ComputeAPI.get_host_uptime": "ctxt host",
    "nova.compute.api:API.live_migrate": "context instance host_name force async_",
    "nova.compute.api:API.live_migrate_abort": "migration_id support_abort_in_queue",
    "nova.compute.api:API.unrescue": "context instance",
    "nova.compute.api:API.shelve": "context instance",
    "nova.compute.api:API.shelve_offload": "context instance",
    "nova.compute.api:API.unshelve": "context instance",
    "nova.compute.utils:create_image": "image_api",
    "nova.compute.api:API.start": "context instance",
    "nova.compute.api:API._check_quota_unshelve_offloaded": "context instance request_spec",
    "nova.image.glance:GlanceClientWrapper.call": "context version method controller",
    "nova.db.main.models:InstanceExtra.trusted_certs": "",
    "nova.db.main.models:ComputeNode.hypervisor_type": "",
    "nova.db.main.models:Migration.new_instance_type_id": "",
    "nova.network.neutron:API.get_requested_resource_for_instance": "context instance_uuid",
    "nova.objects.request_spec:RequestSpec.ensure_network_information": "instance",
    "nova.scheduler.request_filter:routed_networks_filter": "",
    "nova.scheduler.utils:resources_from_flavor": "instance flavor",
    "nova.db.api.api:context_manager": "",
    "nova.db.api.models:BuildRequest.instance": "",
    "nova.db.api.models:InstanceMapping.cell_id": "",
    "nova.db.main.api:get_context_manager": "context",
    "nova.db.main.models:ComputeNode.hypervisor_hostname": "",
    "nova.db.main.api:instance_metadata_update": "",
    "nova.db.main.api:instance_update": "",
    "nova.db.main.models:BlockDeviceMapping.connection_info": "",
    "nova.db.main.models:BlockDeviceMapping.encrypted": "",
    "nova.db.main.models:Instance.ephemeral_key_uuid": "",
    "nova.db.main.models:Instance.locked_by": "",
    "nova.db.main.models:InstanceInfoCache.network_info": "",
    "nova.db.main.models:ShareMapping.instance_uuid": "",
    "nova.db.main.models:InstanceActionEvent.host": "",
    "nova.db.main.models:InstanceExtra.flavor": "",
    "nova.db.main.models:Instance.task_state": "",
    "nova.limit.placement:_get_enforcer": "context project_id",
    "nova.limit.utils:should_enforce": "",
    "nova.scheduler.client.report:report_client_singleton": "",
    "nova.db.api.models:RequestSpec.spec": "",
    "nova.db.main.models:PciDevice.request_id": "",
    "nova.scheduler.host_manager:HostManager.get_host_states_by_uuids": (
        "context compute_uuids spec_obj"
    ),
    "nova.scheduler.manager:SchedulerManager._consume_selected_host": (
        "selected_host spec_obj instance_uuid"
    ),
    "nova.scheduler.utils:setup_instance_group": "context request_spec",
    "nova.virt.hardware:numa_usage_from_instance_numa": "host_topology instance_topology free",
    "nova.scheduler.request_filter:process_reqspec": "",
    "nova.scheduler.utils:ResourceRequest.all_required_traits": "",
    "nova.scheduler.utils:ResourceRequest.from_request_spec": (
        "request_spec enable_pinning_translate"
    ),
    "nova.scheduler.utils:ResourceRequest.merged_resources": "",
    "nova.scheduler.utils:get_weight_multiplier": "",
    "nova.scheduler.utils:request_is_rebuild": "",
    "nova.service:SERVICE_MANAGERS": "",
    "nova.objects.request_spec:RequestSpec.from_components": "",
    "nova.virt.hardware:numa_get_constraints": "flavor image_meta",
    "nova.db.main.api:get_engine": "context",
    "nova.utils:get_image_from_system_metadata": "system_meta",
    "nova.objects.instance_pci_requests:InstancePCIRequests.obj_from_db": (
        "context instance_uuid db_requests"
    ),
}


class UnsupportedNova(Exception):
    pass


def _is_present(name: str, parameters: str) -> bool:
    try:
        found = pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        return False
    return not parameters or set(parameters.split()) <= set(inspect.signature(found).parameters)


def verify() -> None:
    if moved := [name for name, takes in INTERNALS.items() if not _is_present(name, takes)]:
        raise UnsupportedNova(
            f"nova-fairshare does not work with this Nova, which has changed {', '.join(moved)}"
        )
