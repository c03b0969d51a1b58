"""A small client of Nova's and Placement's HTTP APIs."""

import contextlib
import time
import uuid

import requests

IMAGE = "155d900f-4e14-4e4c-a73d-069cbf4541e6"  # in Nova's Glance fixture
NETWORK = "3cb9bc59-5699-4588-a4b1-b87f96708bc6"  # in Nova's Neutron fixture


def until(probe, what, timeout=60, interval=0.1):
    """Return the first true result of `probe`. A slow probe is repeated less often, since it takes
    the processor from the services that it waits for."""
    deadline = (began := time.monotonic()) + timeout
    while not (result := probe()):
        if (now := time.monotonic()) > deadline:
            raise TimeoutError(f"gave up waiting for {what}")
        time.sleep(min(max(interval, 2 * (now - began)), 4 * interval))
        began = time.monotonic()
    return result


def _session(headers):
    session = requests.Session()
    session.trust_env = False  # no proxy for loopback
    session.headers.update(headers)
    return session


class Placement:
    def __init__(self, url, token="admin"):
        self.url = url
        self.session = _session({"X-Auth-Token": token, "OpenStack-API-Version": "placement 1.28"})

    def get(self, path):
        response = self.session.get(self.url + path, timeout=60)
        response.raise_for_status()
        return response.json()

    @contextlib.contextmanager
    def with_trait(self, host, trait):
        (provider,) = self.get(f"/resource_providers?name={host}")["resource_providers"]
        path = f"/resource_providers/{provider['uuid']}/traits"

        def toggle():
            body = self.get(path)
            body["traits"] = list(set(body["traits"]) ^ {trait})
            self.session.put(self.url + path, json=body, timeout=60).raise_for_status()

        toggle()
        try:
            yield
        finally:
            toggle()

    @contextlib.contextmanager
    def with_child(self, host, inventories, traits=()):
        (root,) = self.get(f"/resource_providers?name={host}")["resource_providers"]
        name = str(uuid.uuid4())
        child = f"{self.url}/resource_providers/{name}"
        body = {"name": name, "uuid": name, "parent_provider_uuid": root["uuid"]}
        self.session.post(f"{self.url}/resource_providers", json=body).raise_for_status()
        for trait in traits:
            self.session.put(f"{self.url}/traits/{trait}").raise_for_status()
        for generation, part in enumerate(({"inventories": inventories}, {"traits": list(traits)})):
            body = {"resource_provider_generation": generation, **part}
            self.session.put(f"{child}/{next(iter(part))}", json=body).raise_for_status()
        yield
        until(lambda: self.session.delete(child).ok, "the provider to be free")

    def consumers(self):
        return {
            consumer
            for provider in self.get("/resource_providers")["resource_providers"]
            for consumer in self.get(f"/resource_providers/{provider['uuid']}/allocations")[
                "allocations"
            ]
        }


class Nova:
    """Acts as one user of one project. Without Keystone, the project "admin" has the admin role."""

    def __init__(self, url, project="admin", user=None, token=None, image=IMAGE):
        self.url = url
        self.image = image
        self.token = token or f"token-of-{project}"
        self.session = _session(
            {
                "X-Auth-Token": self.token,
                "X-User-Id": user or f"{project}-user",
                "X-Project-Id": project,
                "X-Roles": "reader,member" + (",manager,admin" if project == "admin" else ""),
            }
        )

    def acting_as(self, project, user=None):
        return Nova(self.url, project, user)

    def call(self, method, path, body=None, missing_ok=False, version="2.95"):
        headers = {"OpenStack-API-Version": f"compute {version}"}
        response = self.session.request(
            method, self.url + path, json=body, headers=headers, timeout=120
        )
        if missing_ok and response.status_code == 404:
            return None
        if not response.ok:
            raise requests.HTTPError(f"{method} {path}: {response.text}", response=response)
        return response.json() if response.content else {}

    def add_flavor(self, name, vcpus, ram, specs=None, ephemeral=0):
        """In place of any of that name, since the modules of tests share a cloud."""
        self.call("DELETE", f"/flavors/{name}", missing_ok=True)
        flavor = {"id": name, "name": name, "vcpus": vcpus, "ram": ram, "disk": 1}
        flavor["OS-FLV-EXT-DATA:ephemeral"] = ephemeral
        self.call("POST", "/flavors", {"flavor": flavor})
        if specs:
            self.call("POST", f"/flavors/{name}/os-extra_specs", {"extra_specs": specs})

    def add_aggregate(self, name, hosts, zone=None, metadata=None):
        body = {"aggregate": {"name": name, "availability_zone": zone}}
        number = self.call("POST", "/os-aggregates", body)["aggregate"]["id"]
        for host in hosts:
            self.call("POST", f"/os-aggregates/{number}/action", {"add_host": {"host": host}})
        if metadata:
            body = {"set_metadata": {"metadata": metadata}}
            self.call("POST", f"/os-aggregates/{number}/action", body)
        return number

    def rename_aggregate(self, number, name):
        self.call("PUT", f"/os-aggregates/{number}", {"aggregate": {"name": name}})

    def set_service(self, host, **state):
        (service,) = self.call("GET", f"/os-services?host={host}")["services"]
        if changes := {key: value for key, value in state.items() if service[key] != value}:
            self.call("PUT", f"/os-services/{service['id']}", changes)

    def add_server_group(self, policy, **more):
        body = {"server_group": {"name": policy, "policy": policy, **more}}
        return self.call("POST", "/os-server-groups", body)["server_group"]["id"]

    def _post_server(self, flavor, hints, fields):
        server = {"name": "vm", "flavorRef": flavor, "imageRef": self.image, "networks": "none"}
        body = {"server": server | fields, "os:scheduler_hints": hints or {}}
        return self.call("POST", "/servers", body)

    def create(self, flavor, hints=None, **fields):
        return self._post_server(flavor, hints, fields)["server"]["id"]

    def create_many(self, flavor, count, hints=None, **fields):
        """One multi-create. Returns its servers in order."""
        fields |= {"min_count": count, "max_count": count, "return_reservation_id": True}
        reservation = self._post_server(flavor, hints, fields)["reservation_id"]

        def listed():
            found = self.call("GET", f"/servers?reservation_id={reservation}")["servers"]
            return len(found) == count and sorted(found, key=lambda server: server["name"])

        return [server["id"] for server in until(listed, "the servers to be listed")]

    def show(self, server):
        found = self.call("GET", f"/servers/{server}", missing_ok=True)
        return found and found["server"]

    def list_all(self, query="", detail=True):
        path = "/servers/detail" if detail else "/servers"
        return self.call("GET", f"{path}?all_tenants=1&{query}")["servers"]

    def act(self, server, action, body=None):
        self.call("POST", f"/servers/{server}/action", {action: body})

    def delete(self, server):
        self.call("DELETE", f"/servers/{server}", missing_ok=True)

    def status(self, server):
        return self.show(server)["status"]

    def reason(self, server):
        return self.show(server)["metadata"].get("fairshare:waiting", "")

    def wait_for(self, server, status):
        def reached():
            found = self.show(server)
            assert found["status"] != "ERROR" or status == "ERROR", found.get("fault")
            is_idle = not found["OS-EXT-STS:task_state"]
            return found["status"] == status and is_idle and found

        return until(reached, f"{server} to be {status}")

    def wait_for_reason(self, server, start, status="BUILD"):
        """Wait until a parked server's reason starts with `start`, and return the reason."""

        def reached():
            found = self.show(server)
            assert found["status"] == status, (found["status"], found.get("fault"))
            reason = found["metadata"].get("fairshare:waiting", "")
            return reason.startswith(start) and reason

        return until(reached, f"{server} to wait with {start!r}")

    def wait_for_notice(self, server, start):
        def reached():
            notice = self.show(server)["metadata"].get("fairshare:notice", "")
            return notice.startswith(start) and notice

        return until(reached, f"{server} to have the notice {start!r}")

    def wait_for_no_marks(self, server):
        until(lambda: not self.show(server)["metadata"], f"{server} to lose its marks")

    def actions(self, server):
        found = self.call("GET", f"/servers/{server}/os-instance-actions")["instanceActions"]
        return [each["action"] for each in reversed(found)]

    def wait_for_fault(self, server):
        return until(lambda: self.show(server).get("fault"), f"{server} to fail")["message"]

    def wait_until_gone(self, server):
        until(lambda: self.show(server) is None, f"{server} to go")

    def boot(self, flavor, hints=None, **fields):
        return self.wait_for(self.create(flavor, hints, **fields), "ACTIVE")["id"]

    def host_of(self, server):
        return self.acting_as("admin").show(server)["OS-EXT-SRV-ATTR:host"]
