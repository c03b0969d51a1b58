"""Keystone's calls for names, for the clouds that run without it. tests/system has the real one."""

import contextlib
import hashlib
import threading
from urllib.parse import urlencode
from wsgiref import simple_server

import webob
from keystoneauth1 import fixture
from webob import dec

PAGE = 1000  # of a list, as in Keystone


def id_of(name, domain="default"):
    return hashlib.sha256(f"{name}@{domain}".encode()).hexdigest()[:32]


class _Quiet(simple_server.WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(application):
    """Gives its address."""
    with simple_server.make_server("127.0.0.1", 0, application, handler_class=_Quiet) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Keystone:
    """As with a driver per domain, a list of users has only those of one domain."""

    def __init__(self):
        self.things = {"projects": {}, "users": {}, "domains": {}}
        self.members = {}
        self.calls = []
        self.is_down = False
        self.settings = ""

    def add(self, kind, name, domain="default", project=None):
        its_id = id_of(name, domain)
        self.things["domains"][domain] = {"id": domain, "name": domain}
        self.things[kind][its_id] = {"id": its_id, "name": name, "domain_id": domain}
        self.members.setdefault(project, []).append(
            {"user": {"id": its_id, "name": name, "domain": {"name": domain}}}
        )
        return its_id

    @contextlib.contextmanager
    def running(self):
        """Meanwhile `settings` has the lines for nova.conf."""
        with serving(dec.wsgify(self._answer)) as url:
            self.settings = (
                f"[service_user]\nauth_type = v3password\nauth_url = {url}/v3\n"
                "user_id = nova\npassword = secret\nproject_id = service\n"
            )
            yield self

    def _answer(self, request):
        if self.is_down:
            self.calls.append(request.path_qs)
            return webob.Response(status=503)
        kind, _, its_id = request.path_info.removeprefix("/v3").strip("/").partition("/")
        if not kind:
            version = fixture.V3Discovery(f"{request.host_url}/v3")
            return webob.Response(json_body={"version": version})
        if kind == "auth":
            token = fixture.V3Token(project_id="service")
            token.add_service("identity").add_standard_endpoints(internal=f"{request.host_url}/v3")
            answer = webob.Response(json_body=token, status=201)
            answer.headers["X-Subject-Token"] = "token"
            return answer
        self.calls.append(request.path_qs)
        if kind == "role_assignments":
            found = self.members.get(request.GET["scope.project.id"], [])
            return webob.Response(json_body={kind: found})
        if its_id:
            one = self.things[kind].get(its_id)
            return webob.Response(json_body={kind[:-1]: one}, status=200 if one else 404)
        if len(request.GET.get("name", "")) > 64:
            return webob.Response(status=400)
        query = ({"domain_id": "default"} if kind == "users" else {}) | dict(request.GET)
        marker = query.pop("marker", "")
        found = [it for it in self.things[kind].values() if query.items() <= it.items()]
        found = sorted((it for it in found if it["id"] > marker), key=lambda it: it["id"])
        page, following = found[:PAGE], None
        if found[PAGE:]:
            following = f"{request.path_url}?{urlencode(query | {'marker': page[-1]['id']})}"
        return webob.Response(json_body={kind: page, "links": {"next": following}})
