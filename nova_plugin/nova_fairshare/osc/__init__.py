"""The plugin for the `openstack` client."""
