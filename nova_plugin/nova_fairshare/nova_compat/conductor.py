"""Nova's conductor, with hooks for creates, unshelves, rebuilds, resizes and replays."""

from collections.abc import Callable
from typing import Any

from nova import exception
from nova.conductor import manager

from nova_fairshare.nova_compat import rpc, unshelving
from nova_fairshare.nova_compat.rebuilds import Rebuild
from nova_fairshare.nova_compat.schedule_and_build import Create


class _Tasks(manager.ComputeTaskManager):
    def __init__(self, owner: "HookedConductor") -> None:
        super().__init__()
        self._owner = owner

    def schedule_and_build_instances(
        self, context: Any, build_requests: list[Any], request_specs: list[Any], **arguments: Any
    ) -> None:
        arguments.setdefault("tags", None)
        self._owner._on_create(Create(self, context, build_requests, request_specs, arguments))

    def unshelve_instance(self, context: Any, instance: Any, request_spec: Any = None) -> None:
        def run(around: Callable[[Any], Any]) -> None:
            unshelving.run(self, context, instance, request_spec, around)

        self._owner._on_unshelve(context, request_spec, run)

    def rebuild_instance(self, context: Any, instance: Any, **arguments: Any) -> None:
        if not (context.is_admin or arguments["recreate"]):
            old = arguments["orig_image_ref"], arguments["orig_sys_metadata"]
            self._owner._on_rebuild(Rebuild(context, instance, *old))
        super().rebuild_instance(context, instance, **arguments)

    def _cold_migrate(self, context: Any, instance: Any, flavor: Any, *arguments: Any) -> None:
        """Nova replaces the scheduler's reason with one of its own."""
        is_resize = flavor.id != instance.instance_type_id
        try:
            super()._cold_migrate(context, instance, flavor, *arguments)
        except exception.NoValidHost as error:
            first = error.__context__ or error
            reason = getattr(first, "kwargs", {}).get("reason") or ""
            self._owner._on_resize(instance, flavor.name if is_resize else None, reason)
            raise
        self._owner._on_resize(instance, None, None)


class HookedConductor(manager.ConductorManager):
    """The hooks are private because any public method here could be called over RPC."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.additional_endpoints.remove(self.compute_task_mgr)
        self.compute_task_mgr: Any = _Tasks(self)
        self.additional_endpoints.extend([self.compute_task_mgr, rpc.PingEndpoint()])
        self._listener: Any = None

    def _on_create(self, create: Create) -> None:
        raise NotImplementedError

    def _on_unshelve(self, context: Any, spec: Any, run: Callable[[Any], None]) -> None:
        raise NotImplementedError

    def _on_rebuild(self, rebuild: Rebuild) -> None:
        """It raises to refuse the rebuild."""
        raise NotImplementedError

    def _on_resize(self, instance: Any, flavor: str | None, refusal: str | None) -> None:
        """Without a `flavor` it is a cold migration."""
        raise NotImplementedError

    def _on_replay(self, request_id: str, token: str) -> None:
        raise NotImplementedError

    def _on_check(self, request_id: str) -> bool:
        raise NotImplementedError

    def _stop_listening(self) -> None:
        listener, self._listener = self._listener, None
        if listener:
            listener.stop()
            listener.wait()

    def post_start_hook(self) -> None:
        super().post_start_hook()
        self._listener = rpc.listen(self._on_replay, self._on_check)

    # Nova calls one or the other of these on stopping, depending on its release.

    def graceful_shutdown(self, *args: Any) -> None:
        self._stop_listening()
        super().graceful_shutdown(*args)

    def cleanup_host(self) -> None:
        self._stop_listening()
        super().cleanup_host()
