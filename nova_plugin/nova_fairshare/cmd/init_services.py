"""What `init` tells Keystone and Glance. It only adds what is missing."""

import argparse
from collections.abc import Iterator
from urllib.parse import quote, urlsplit

from keystoneauth1 import adapter, exceptions

from nova_fairshare.cmd import common
from nova_fairshare.conf import CONF
from nova_fairshare.engine import Document
from nova_fairshare.identity import directory
from nova_fairshare.nova_compat import definitions

SERVICE = "fairshare"
PORT = 8790
TIMEOUT = 60


def _client(service_type: str, version: str, region: str | None = None) -> adapter.Adapter:
    if client := directory.service_client(CONF, service_type, version, TIMEOUT, region):
        return client
    raise common.Failure("neither [service_user] nor [placement] has a Keystone user")


def _endpoints(keystone: adapter.Adapter, service_type: str) -> tuple[str | None, list[Document]]:
    """The id of the service, and its endpoints."""
    services = keystone.get("/services", params={"type": service_type}).json()["services"]
    found = [
        endpoint
        for each in services
        for endpoint in keystone.get("/endpoints", params={"service_id": each["id"]}).json()[
            "endpoints"
        ]
    ]
    return services[0]["id"] if services else None, found


def _region(args: argparse.Namespace, compute: list[Document]) -> str | None:
    regions = {each.get("region_id") for each in compute}
    if given := args.region or CONF.placement.region_name:
        return str(given)
    if len(regions) > 1:
        raise common.Failure("the catalogue has several regions, so give --region")
    return next(iter(regions), None)


def _beside(url: str) -> str:
    """On the host of Nova's endpoint."""
    parts = urlsplit(url)
    host = parts.hostname or ""
    return f"{parts.scheme}://{f'[{host}]' if ':' in host else host}:{PORT}"


def register_endpoints(args: argparse.Namespace) -> Iterator[str]:
    """Horizon looks only in the user's region, and under Kolla for the internal endpoint."""
    keystone = _client("identity", "3")
    (service, own), (_, compute) = _endpoints(keystone, SERVICE), _endpoints(keystone, "compute")
    region = _region(args, compute)
    nova = {it["interface"]: it["url"] for it in compute if it.get("region_id") == region}
    present = {it["interface"]: it["url"] for it in own if it.get("region_id") == region}
    known = {it["interface"]: it["url"] for it in own if not it.get("region_id")} | present
    asked = {"public": args.url, "internal": args.internal_url or args.url}
    for interface in ("public", "internal"):
        where = f"{interface} endpoint" + (f" in {region}" if region else "")
        if interface in present:
            yield f"Kept the {where}, {present[interface]}."
            continue
        url = asked[interface] or known.get(interface) or known.get("public")
        novas = nova.get(interface) or nova.get("public") or ""
        if not (url or novas):
            raise common.Failure("the catalogue has no endpoint of Nova in that region; give --url")
        url = url or _beside(novas)
        if not args.dry_run:
            if not service:
                body = {"service": {"type": SERVICE, "name": SERVICE}}
                service = keystone.post("/services", json=body).json()["service"]["id"]
            endpoint = {"service_id": service, "interface": interface, "url": url}
            endpoint |= {"region_id": region} if region else {}
            keystone.post("/endpoints", json={"endpoint": endpoint})
        verb = "Would register" if args.dry_run else "Registered"
        yield f"{verb} the {where}, {url}. Serve the REST API there."


def define_metadata(args: argparse.Namespace) -> Iterator[str]:
    """A later release adds its new hints to the namespaces of an earlier one."""
    _, compute = _endpoints(_client("identity", "3"), "compute")
    glance = _client("image", "2", _region(args, compute))
    for namespace in definitions.NAMESPACES:
        name, wanted = namespace["namespace"], namespace["properties"]
        path = f"/metadefs/namespaces/{quote(name)}"
        try:
            present = glance.get(path).json().get("properties", {})
        except exceptions.NotFound:
            present = None
        missing = [each for each in wanted if each not in (present or ())]
        if present is None and not args.dry_run:
            glance.post("/metadefs/namespaces", json=namespace)
        elif not args.dry_run:
            for each in missing:
                glance.post(f"{path}/properties", json=wanted[each] | {"name": each})
        if missing:
            verb = "Would add" if args.dry_run else "Added"
            yield f"{verb} {len(missing)} definition(s) to Glance's {name}, for Horizon's forms."
        else:
            yield f"Kept Glance's definitions in {name}."
