"""Tests through the HTTP API of a real Nova."""

import nova_fairshare.nova_compat.process  # noqa: F401 (before anything else imports Nova)
