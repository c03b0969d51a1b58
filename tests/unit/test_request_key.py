"""Requests that differ in an attribute that their key leaves out would share a verdict."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "libcore" / "src"


@pytest.mark.parametrize("struct", ["fs_request", "fs_server_spec"])
def test_the_key_accounts_for_every_attribute_of_a_request(struct):
    header = re.sub(r"/\*.*?\*/", "", (SOURCE / "snapshot/snapshot.h").read_text(), flags=re.DOTALL)
    members = set(re.findall(r"(\w+)[,;]", re.search(rf"{{([^{{}}]*)}} {struct};", header)[1]))
    named = re.findall(r"(?:->|\.|`)(\w+)", (SOURCE / "round/request_key.c").read_text())
    assert len(members) > 5
    assert members - set(named) == set()
