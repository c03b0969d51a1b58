"""For a WSGI server: `nova_fairshare.api.wsgi:application`.

It reads nova.conf from /etc/nova, or from the folder in OS_NOVA_CONFIG_DIR as nova-api does.
"""

import os

from oslo_log import log

from nova_fairshare.api import app
from nova_fairshare.conf import CONF

log.register_options(CONF)
_folder = os.environ.get("OS_NOVA_CONFIG_DIR")
CONF([], project="nova", default_config_files=[f"{_folder}/nova.conf"] if _folder else None)
log.setup(CONF, "nova")

application = app.make(CONF)
