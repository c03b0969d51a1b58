"""Clients that log in through Keystone."""

import functools

from keystoneauth1 import adapter, session
from keystoneauth1.identity import v3

from tests.testbed import client
from tests.testbed.processes import settings


def log_in(name):
    return session.Session(v3.Password(**settings.credentials(name, name)), timeout=120)


@functools.cache
def service(kind):
    """An admin's client of one service in the catalogue."""
    return adapter.Adapter(log_in("admin"), service_type=kind, interface="public")


def nova(name, token=None):
    images = service("image").get("/v2/images?name=tiny").json()["images"]
    return client.Nova(
        f"{settings.URLS['nova-api']}/v2.1",
        name,
        token=token or log_in(name).get_token(),
        image=images[0]["id"],
    )


def placement():
    return client.Placement(settings.URLS["placement"], log_in("admin").get_token())


def find(kind, name):
    """The id of a project, user or role."""
    return service("identity").get(f"/{kind}s?name={name}").json()[f"{kind}s"][0]["id"]


def add_user(name, roles=("member",)):
    """A user with a project of the same name."""
    keystone = service("identity")
    project = keystone.post("/projects", json={"project": {"name": name}}).json()["project"]["id"]
    body = {"user": {"name": name, "password": settings.password()}}
    user = keystone.post("/users", json=body).json()["user"]["id"]
    for role in roles:
        keystone.put(f"/projects/{project}/users/{user}/roles/{find('role', role)}")


def add_service(kind, url):
    """Put it in the catalogue, and give its id."""
    keystone = service("identity")
    body = {"service": {"type": kind, "name": kind}}
    added = keystone.post("/services", json=body).json()["service"]["id"]
    for interface in ("public", "internal"):
        endpoint = {"service_id": added, "interface": interface, "url": url}
        keystone.post("/endpoints", json={"endpoint": endpoint | {"region_id": settings.REGION}})
    service.cache_clear()  # the catalogue has changed
    return added
