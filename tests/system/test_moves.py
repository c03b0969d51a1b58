"""The how-to for updating hosts, with the real commands."""

from tests.testbed.processes import how_to, ledger


def test_a_host_is_emptied_and_given_back(tmp_path):
    how_to.follow("moves.md", "Update every host", tmp_path)
    moves = [row for row in ledger.rows("actions") if row["verb"] == "migrate"]
    assert [row["stage"] for row in moves] == ["done"]
