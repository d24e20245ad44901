"""Runs the OVN Octavia provider without Octavia.

POST /METHOD with a JSON list of arguments calls that method of the provider's
helper. The provider's own handlers follow OVN, as in Octavia's driver agent.
"""
import http.server
import inspect
import json
import sys
from unittest import mock

import openstack
from oslo_config import cfg
from ovn_octavia_provider import event, helper
from ovn_octavia_provider.common import clients, config
from ovn_octavia_provider.ovsdb import impl_idl_ovn
from ovsdbapp.backend.ovs_idl import connection

config.register_opts()
cfg.CONF(sys.argv[1:])

neutron = openstack.connection.Connection(auth_type="none", network_endpoint_override="http://127.0.0.1:9696/").network
clients.get_neutron_client = lambda: neutron
# Through this, the provider reports to Octavia.
helper.o_driver_lib.DriverLibrary = mock.MagicMock
provider = helper.OvnProviderHelper()

# Debian 12's provider uses the older client, and knows one VIP for each load balancer.
if len(inspect.signature(provider.create_vip_port).parameters) == 3:
    from neutronclient.v2_0 import client
    neutron = client.Client(auth_strategy="noauth", endpoint_url="http://127.0.0.1:9696/")
    create_port = provider.create_vip_port
    provider.create_vip_port = lambda *arguments: (create_port(*arguments[:3])["port"], [])

events = impl_idl_ovn.OvnNbIdlForLb(event_lock_name="octavia")
events.notify_handler.watch_events([event.LogicalRouterPortEvent(provider), event.LogicalSwitchPortUpdateEvent(provider)])
connection.Connection(events, config.get_ovn_ovsdb_timeout()).start()


class Calls(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        arguments = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        method = getattr(provider, self.path.strip("/"))
        if "members" in inspect.signature(method).parameters:  # Recent releases take several at once.
            arguments = [arguments]
        result = json.dumps(method(*arguments))
        self.send_response(500 if '"ERROR"' in result else 200)
        self.end_headers()
        self.wfile.write(result.encode())


http.server.HTTPServer(("127.0.0.1", 9876), Calls).serve_forever()
