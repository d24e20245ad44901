"""Runs Neutron's API and its OVN maintenance, with the arguments of neutron-server."""
import importlib.util
import os
import socketserver
import subprocess
import sys
import tempfile
from wsgiref import simple_server

if os.path.isdir(os.path.join(os.path.dirname(importlib.util.find_spec("neutron").origin), "cmd", "eventlet")):
    from neutron.cmd.eventlet.server import main
    sys.exit(main())

# Recent releases leave the serving to others. Their workers meet in temporary files.
tempfile.tempdir = os.environ["TMPDIR"] = tempfile.mkdtemp()
os.environ["ASGI_WORKERS"] = "1"
from neutron.wsgi.api import application

subprocess.Popen([sys.executable, "-c", "from neutron.cmd.server import main_ovn_maintenance as main; main()", *sys.argv[1:]])


class Server(socketserver.ThreadingMixIn, simple_server.WSGIServer):
    request_queue_size = 128


simple_server.make_server("127.0.0.1", 9696, application, Server).serve_forever()
