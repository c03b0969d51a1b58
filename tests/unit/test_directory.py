"""Keystone's names."""

import pytest
from oslo_config import cfg

from nova_fairshare.identity import directory
from tests.testbed.directory import PAGE, Keystone, id_of


@pytest.fixture
def keystone():
    with Keystone().running() as running:
        yield running


@pytest.fixture
def names(keystone, tmp_path):
    (tmp_path / "nova.conf").write_text(keystone.settings)
    conf = cfg.ConfigOpts()
    conf([], default_config_files=[str(tmp_path / "nova.conf")])
    return directory.Directory(conf)


def test_many_names_take_two_calls_for_each_domain_and_then_none(keystone, names):
    users = {
        keystone.add("users", f"u{n}", domain): f"u{n}"
        for n in range(200)
        for domain in ("default", "ldap")
    }
    assert names.names("users", users) == names.names("users", users) == users
    assert len(keystone.calls) == 4


def test_names_that_are_wanted_one_by_one_are_soon_listed_too(keystone, names):
    projects = {keystone.add("projects", f"p{n}"): f"p{n}" for n in range(50)}
    for its_id, name in projects.items():
        assert names.names("projects", [its_id]) == {its_id: name}
    assert len(keystone.calls) == directory.FEW + 2


def test_deleted_projects_neither_hide_the_others_nor_cost_a_call_each(keystone, names):
    kept = keystone.add("projects", "physics")
    deleted = [f"{n:032x}" for n in range(100)]
    assert names.names("projects", [*deleted, kept]) == {kept: "physics"}
    assert len(keystone.calls) == directory.MAX_CALLS + 1


def test_an_outage_costs_one_call_and_no_name_that_is_known(keystone, names, monkeypatch):
    monkeypatch.setattr(directory, "MAX_AGE", 0)
    known, new = keystone.add("projects", "physics"), keystone.add("projects", "biology")
    names.names("projects", [known])
    keystone.is_down, keystone.calls = True, []
    for _ in range(3):
        assert names.names("projects", [known, new]) == {known: "physics"}
    assert len(keystone.calls) == 1
    assert "503" in names.fault
    with pytest.raises(directory.Unavailable):
        names.find("projects", "biology")


def test_an_id_wins_and_a_domain_tells_equal_names_apart(keystone, names):
    one, other = (keystone.add("projects", "lab", domain) for domain in ("default", "partner"))
    keystone.add("projects", one)
    assert names.find("projects", one) == [one]
    assert names.find("projects", "lab") == sorted([one, other])
    assert names.find("projects", "lab@partner") == [other]
    for text in ("..", "../users", "lab?", "@", "x" * 65):
        assert names.find("projects", text) == []


def test_a_projects_users_are_found_only_among_its_members(keystone, names):
    keystone.add("users", "ann", project="p")
    outsider = keystone.add("users", "bob", project="q")
    assert names.members("p", "ann") == names.members("p", "ann@default") == [id_of("ann")]
    assert names.members("p", "bob") == names.members("p", outsider) == []


def test_a_list_is_read_beyond_its_first_page(keystone, names):
    projects = {f"p{n}": keystone.add("projects", f"p{n}") for n in range(PAGE + 50)}
    assert names.spellings("projects", names.project_ids()) == projects


def test_a_user_is_found_in_a_domain_that_has_its_own_directory(keystone, names):
    ann = keystone.add("users", "ann", "ldap")
    assert names.find("users", "ann") == names.find("users", "ann@ldap") == [ann]
    assert names.spellings("users", [ann]) == {"ann@ldap": ann}
