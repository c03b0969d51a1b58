"""What the `openstack` client asks of a plugin."""

import argparse
from typing import Any

from keystoneauth1 import adapter

API_NAME = "fairshare"
API_VERSION_OPTION = "os_fairshare_api_version"
API_VERSIONS = {"1": "keystoneauth1.adapter.Adapter"}
DEFAULT_API_VERSION = "1"


def make_client(instance: Any) -> adapter.Adapter:
    return adapter.Adapter(
        instance.session,
        service_type="fairshare",
        interface=instance.interface,
        region_name=instance.region_name,
    )


def build_option_parser(parser: argparse.ArgumentParser) -> argparse.ArgumentParser:
    return parser
