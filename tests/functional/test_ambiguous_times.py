"""A capital M, which could be months or minutes."""

from unittest import mock

import pytest
import requests

from nova_fairshare import extra_specs, hints
from nova_fairshare.cmd import doctor
from nova_fairshare.conf import CONF
from tests.functional import terms
from tests.testbed.in_process import ledger


def test_a_new_one_is_refused_and_a_stored_one_never_deletes(
    cloud, admin, alice, request, tmp_path
):
    ledger.publish(cloud, pools={"default": {"time_limit": {"max": "1d", "at_end": "delete"}}})
    admin.add_flavor("old", 1, 512)
    request.addfinalizer(lambda: admin.call("DELETE", "/flavors/old"))
    request.addfinalizer(lambda: terms.forget_all(cloud))
    setting = (
        "POST",
        "/flavors/old/os-extra_specs",
        {"extra_specs": {extra_specs.MAX_TIME_LIMIT: "6M"}},
    )
    with pytest.raises(requests.HTTPError, match="'6M' is not"):
        admin.call(*setting)
    assert "ambiguous" in alice.wait_for_fault(alice.create("c1", {hints.TIME_LIMIT: "6M"}))

    admin.call(*setting, version="2.85")  # which checks no extra spec
    term = terms.wait_for_stage(cloud, alice.boot("old"), "running")
    assert (term.ends_at - term.since, term.at_end) == (pytest.approx(360, abs=30), "shelve")
    (tmp_path / "old.conf").write_text("[fairshare]\nmax_wait = 6M\n")
    with mock.patch.object(CONF, "config_file", [str(tmp_path / "old.conf")], create=True):
        places = [each.fields["place"] for each in doctor.check_times()]
    assert places == ["[fairshare] max_wait", "the flavor 'old': fairshare:max_time_limit"]
