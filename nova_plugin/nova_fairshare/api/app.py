"""The WSGI application: routes, errors, and what needs no token."""

from collections.abc import Callable
from typing import Any

import routes
import webob
from keystonemiddleware import auth_token
from oslo_config import cfg
from oslo_log import log
from oslo_middleware import http_proxy_to_wsgi, request_id
from oslo_policy import policy
from webob import dec, exc

from nova_fairshare.api import rules
from nova_fairshare.api.handlers import Call
from nova_fairshare.api.health import Health
from nova_fairshare.db import database
from nova_fairshare.engine import Document
from nova_fairshare.views import rows

LOG = log.getLogger(__name__)


def _version(request: webob.Request) -> Document:
    link = {"rel": "self", "href": f"{request.application_url}/v1/"}
    return {"id": "v1.0", "status": "CURRENT", "links": [link]}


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

    public = routes.Mapper()
    public.connect("/", handler=lambda request: {"versions": [_version(request)]})
    public.connect("/v1", handler=lambda request: {"version": _version(request)})
    public.connect("/healthcheck", handler=Health(conf, db).check)

    private = routes.Mapper()
    private.connect("/v1/queue", handler=Call.list_queue)
    private.connect("/v1/queue/{server}", handler=Call.show_queue)
    private.connect("/v1/shares", handler=Call.list_shares)
    private.connect("/v1/credits", handler=Call.list_credits)

    def call(request: webob.Request) -> Document:
        if not (match := private.match(request.path_info.rstrip("/"))):
            raise exc.HTTPNotFound("There is no such resource.")
        handler: Callable[..., Document] = match.pop("handler")
        return db.read(lambda connection: handler(Call(request, enforcer, connection), **match))

    with_token = auth_token.AuthProtocol(
        dec.wsgify(lambda request: _answer(request, lambda: call(request))),
        {"oslo_config_config": conf},
    )

    def serve(request: webob.Request) -> Any:
        path = request.environ.get("PATH_INFO", "")  # request.path_info raises unless it is UTF-8
        if match := public.match(path.rstrip("/") or "/"):
            return _answer(request, lambda: match["handler"](request))
        return with_token

    return http_proxy_to_wsgi.HTTPProxyToWSGI(request_id.RequestId(dec.wsgify(serve)), conf)
