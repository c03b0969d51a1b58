"""A Neutron mechanism driver that binds every port, since the fake hosts run no agent."""

from neutron_lib.plugins.ml2 import api


class Driver(api.MechanismDriver):
    def initialize(self):
        pass

    @property
    def connectivity(self):
        return "l2"

    def bind_port(self, context):
        context.set_binding(context.segments_to_bind[0][api.ID], "other", {}, status="ACTIVE")
