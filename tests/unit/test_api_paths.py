"""The API's paths and its health check, on tables that no round has written."""

import pytest
import webob
from keystonemiddleware import fixture
from oslo_config import cfg

from nova_fairshare.api import app
from nova_fairshare.conf import OPTIONS
from nova_fairshare.db import database, schema


@pytest.fixture
def serve(tmp_path):
    """Starts the API with more lines of nova.conf. Gives a function that calls it."""

    def start(settings="", folder=tmp_path, synced=True):
        (tmp_path / "nova.conf").write_text(
            f"[fairshare_database]\nconnection = sqlite:///{folder}/db\n{settings}"
        )
        conf = cfg.ConfigOpts()
        conf.register_opts(OPTIONS, "fairshare")
        conf([], default_config_files=[str(tmp_path / "nova.conf")])
        if synced:
            database.Database(conf).write(schema.upgrade)
        application = app.make(conf)
        return lambda path, **more: webob.Request.blank(path, **more).get_response(application)

    with fixture.AuthTokenFixture() as tokens:
        tokens.add_token_data("token", project_id="a", user_id="alice", role_list=["member"])
        yield start


def test_the_version_needs_no_token(serve):
    call = serve()
    link = {"rel": "self", "href": "http://localhost/fs/v1/"}
    version = {"id": "v1.0", "status": "CURRENT", "links": [link]}
    for path, key, expected in (
        ("", "versions", [version]),
        ("/", "versions", [version]),
        ("/v1", "version", version),
        ("/v1/", "version", version),
    ):
        assert call(path, base_url="http://localhost/fs").json == {key: expected}


def test_every_other_path_needs_one(serve):
    call = serve()
    for path in ("/v1/queue", "/v1/queue/x", "/v1/shares", "/v1/credits", "/healthcheck/x", "/%ff"):
        assert call(path).status_code == 401, path


def test_only_whole_paths_match(serve):
    call = serve()
    for path, status in (
        ("/v1/queue/?limit=0", 400),
        ("/v1/queue/a.b/?limit=1", 400),
        ("/v1/queue/a/b?limit=1", 404),
        ("/v1/queue.json", 404),
        ("/v1/queues", 404),
        ("/v2", 404),
    ):
        assert call(path, headers={"X-Auth-Token": "token"}).json["errors"][0]["status"] == status


def test_the_health_check_follows_the_tables(serve, tmp_path):
    assert serve(synced=False)("/healthcheck").json["errors"][0]["status"] == 503
    assert serve(folder=tmp_path / "none", synced=False)("/healthcheck").status_code == 503
    call = serve()
    assert call("/healthcheck/", accept="text/html").json == {"status": "ok"}
    statuses = [call("/healthcheck", method=each).status_code for each in ("GET", "HEAD", "POST")]
    assert statuses == [200, 200, 405]


def test_a_file_drains_the_api_and_novas_other_settings_do_not_apply(serve, tmp_path):
    call = serve(
        f"[healthcheck]\nbackends = disable_by_file\ndisable_by_file_path = {tmp_path}/drain\n"
        "detailed = true\nallowed_source_ranges = 127.0.0.2/32\nignore_proxied_requests = true"
    )
    proxied = {"remote_addr": "127.0.0.1", "headers": {"X-Forwarded-For": "127.0.0.3"}}
    assert call("/healthcheck", **proxied).json == {"status": "ok"}
    (tmp_path / "drain").touch()
    answer = call("/healthcheck", **proxied)
    assert (answer.status_code, answer.json["errors"][0]["detail"]) == (503, "DISABLED BY FILE")
