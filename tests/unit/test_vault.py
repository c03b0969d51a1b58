import pytest

from nova_fairshare.waiting import vault


def test_an_older_key_further_down_the_file_still_opens_its_requests(tmp_path):
    old, new, both = (tmp_path / name for name in ("old", "new", "both"))
    vault.create_key(old)
    vault.create_key(new)
    both.write_text(f"{new.read_text()}\n{old.read_text()}", "utf-8-sig", newline="\r\n")
    sealed = vault.Vault(old).seal(b"secret")

    assert vault.Vault(both).open(sealed) == b"secret"
    assert vault.Vault(new).open(vault.Vault(both).seal(b"secret")) == b"secret"
    with pytest.raises(vault.VaultError, match="lacks the key"):
        vault.Vault(new).open(sealed)


@pytest.mark.parametrize("content", [None, b"", b"hunter2", b"\xff"])
def test_a_bad_key_file_says_what_to_do_and_not_what_it_holds(tmp_path, content):
    if content is not None:
        (tmp_path / "key").write_bytes(content)
    with pytest.raises(vault.VaultError, match="nova-fairshare key create") as raised:
        vault.Vault(tmp_path / "key")
    assert "hunter2" not in str(raised.value).replace(str(tmp_path), "")
