"""The WSGI application: routes, errors, and what needs no token."""

import re
from collections.abc import Callable
from typing import Any

import webob
from keystonemiddleware import auth_token
from oslo_config import cfg
from oslo_log import log
from oslo_middleware import http_proxy_to_wsgi, request_id
from oslo_policy import policy
from webob import dec, exc

from nova_fairshare.api import rules
from nova_fairshare.api.handlers import Call
from nova_fairshare.db import database, schema
from nova_fairshare.engine import Document
from nova_fairshare.views import rows

LOG = log.getLogger(__name__)

_ROUTES: dict[str, Callable[..., Document]] = {
    "/v1/queue": Call.list_queue,
    "/v1/queue/([^/]+)": Call.show_queue,
    "/v1/shares": Call.list_shares,
    "/v1/credits": Call.list_credits,
}


def _answer(request: webob.Request, work: Callable[[], Document]) -> webob.Response:
    try:
        if request.method not in ("GET", "HEAD"):
            raise exc.HTTPMethodNotAllowed("This API only reads.", headers={"Allow": "GET, HEAD"})
        return webob.Response(json_body=work())
    except exc.HTTPError as refusal:
        error = refusal
    except UnicodeDecodeError:
        error = exc.HTTPBadRequest("The address is not UTF-8.")
    except (rows.NotPublished, *database.ERRORS) as outage:
        LOG.error("The ledger cannot be read: %s", outage)
        error = exc.HTTPServiceUnavailable("The fair-share ledger is unavailable.")
    body = {"errors": [{"status": error.code, "title": error.title, "detail": error.detail}]}
    return webob.Response(json_body=body, status=error.code, allow=error.allow)


def make(conf: cfg.ConfigOpts) -> Any:
    db = database.Database(conf)
    enforcer = policy.Enforcer(conf, policy_file=conf.fairshare.api_policy_file, use_conf=True)
    enforcer.register_defaults(rules.list_rules())

    def route(request: webob.Request) -> Document:
        for pattern, handler in _ROUTES.items():
            if found := re.fullmatch(pattern, request.path_info.rstrip("/")):
                return call(request, handler, found.groups())
        raise exc.HTTPNotFound("There is no such resource.")

    def call(request: webob.Request, handler: Callable[..., Document], parts: Any) -> Document:
        return db.read(lambda connection: handler(Call(request, enforcer, connection), *parts))

    def check_health() -> Document:
        if not db.read(schema.is_current):
            raise exc.HTTPServiceUnavailable("The tables are missing or old.")
        return {"status": "ok"}

    private = auth_token.AuthProtocol(
        dec.wsgify(lambda request: _answer(request, lambda: route(request))),
        {"oslo_config_config": conf},
    )

    def serve(request: webob.Request) -> Any:
        link = {"rel": "self", "href": f"{request.application_url}/v1/"}
        version = {"id": "v1.0", "status": "CURRENT", "links": [link]}
        public: dict[str, Callable[[], Document]] = {
            "": lambda: {"versions": [version]},
            "/v1": lambda: {"version": version},
            "/healthcheck": check_health,
        }
        work = public.get(request.environ.get("PATH_INFO", "").rstrip("/"))
        return _answer(request, work) if work else private

    return http_proxy_to_wsgi.HTTPProxyToWSGI(request_id.RequestId(dec.wsgify(serve)), conf)
