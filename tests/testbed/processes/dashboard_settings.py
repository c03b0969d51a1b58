"""Horizon's settings. The plugin needs none: `make` has linked its `enabled` file."""

from openstack_dashboard.settings import *  # noqa: F403

from tests.testbed.processes import settings as _cloud

ALLOWED_HOSTS = ["127.0.0.1", "localhost"]
OPENSTACK_KEYSTONE_URL = f"{_cloud.URLS['keystone']}/v3"
OPENSTACK_ENDPOINT_TYPE = "internalURL"  # as with Kolla
STATIC_ROOT = str(_cloud.STATE / "static")
CACHES = {
    "default": {
        "BACKEND": "django.core.cache.backends.locmem.LocMemCache",
        "OPTIONS": {"MAX_ENTRIES": 100_000},
    }
}
OPENSTACK_NEUTRON_NETWORK = {"enable_router": False, "enable_quotas": False}
LAUNCH_INSTANCE_DEFAULTS = {"create_volume": False, "hide_create_volume": True}
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"console": {"class": "logging.StreamHandler"}},
    "root": {"handlers": ["console"], "level": "WARNING"},
}
