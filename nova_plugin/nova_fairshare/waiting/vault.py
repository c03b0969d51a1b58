"""Encrypts parked requests with a key that is kept outside the database."""

import os

from cryptography import fernet


class VaultError(Exception):
    def __init__(self, code: str, problem: str, fix: str = "", **fields: str) -> None:
        super().__init__(f"{problem} {fix}".rstrip())
        self.code, self.problem, self.fix, self.fields = code, problem, fix, fields


def create_key(path: str) -> None:
    """Write a new key for the owner's eyes only. Never replaces one: requests may depend on it."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(fernet.Fernet.generate_key() + b"\n")


class Vault:
    """The file's first key encrypts, and any of its keys decrypts."""

    def __init__(self, path: str) -> None:
        try:
            with open(path, encoding="utf-8-sig") as file:
                self._keys = fernet.MultiFernet([fernet.Fernet(key) for key in file.read().split()])
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "not a key"
            raise VaultError(
                "bad_key_file",
                f"[fairshare] key_file {path}: {cause}.",
                "Make it with 'nova-fairshare key create' and give every conductor the same file.",
                path=path,
            ) from None

    def seal(self, plain: bytes) -> bytes:
        return self._keys.encrypt(plain)

    def open(self, sealed: bytes) -> bytes:
        try:
            return self._keys.decrypt(sealed)
        except fernet.InvalidToken:
            raise VaultError(
                "missing_key", "[fairshare] key_file lacks the key of this request"
            ) from None
