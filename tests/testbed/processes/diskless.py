"""A Cinder driver whose volumes exist only in Cinder's database."""

from cinder.volume import driver


def _nothing(*arguments, **options):
    return None


class Driver(driver.VolumeDriver):
    check_for_setup_error = create_volume = delete_volume = _nothing
    ensure_export = create_export = remove_export = terminate_connection = _nothing

    def initialize_connection(self, volume, connector):
        return {"driver_volume_type": "fake", "data": {}}

    def get_volume_stats(self, refresh=False):
        return {
            "volume_backend_name": "diskless",
            "vendor_name": "none",
            "driver_version": "1",
            "storage_protocol": "none",
            "total_capacity_gb": 1000,
            "free_capacity_gb": 1000,
            "reserved_percentage": 0,
        }
