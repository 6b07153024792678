"""What stands around an API server in a real cluster, small enough to run in a thread."""

import base64
import json
import select
import socket
import socketserver
import ssl
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler


class Server(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def handle_error(self, *_):
        """Clients hang up on purpose."""


@contextmanager
def serving(handler, api_server, host="127.0.0.1", tls=False):
    """Yields the port. With `tls` it shows the API server's certificate."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with type("Server", (Server,), {"address_family": family, "api_port": api_server.port})(
        (host, 0), handler
    ) as server:
        if tls:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(api_server.folder / "server.crt", api_server.folder / "server.key")
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server.server_address[1]
        finally:
            server.shutdown()


def relay(client, port):
    with socket.create_connection(("127.0.0.1", port)) as upstream, suppress(OSError):
        other = {client: upstream, upstream: client}
        while data := (source := select.select(list(other), [], [])[0][0]).recv(65536):
            other[source].sendall(data)


class Forwarder(socketserver.BaseRequestHandler):
    """Gives the API server a second address."""

    def handle(self):
        relay(self.request, self.server.api_port)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)

    def stay_silent(self):
        self.rfile.read(1)
        self.close_connection = True


class Proxy(Handler):
    """Tunnels to the API server alone, for one user."""

    def do_CONNECT(self):
        self.close_connection = True
        if self.headers["Proxy-Authorization"] != "Basic " + base64.b64encode(b"user:p@ss").decode():
            self.reply(407)
        elif self.path != f"127.0.0.1:{self.server.api_port}":
            self.reply(403)
        else:
            self.reply(200)
            relay(self.connection, self.server.api_port)


class Gateway(Handler):
    """Misbehaves as the name at the end of the path says, which an API server cannot be made to do on demand."""

    def do_GET(self):
        name = self.path.rpartition("/")[2]
        refused_at = getattr(self.server, "refused_at", None)
        if name == "busy" and refused_at is None:
            self.server.refused_at = time.monotonic()
            self.reply(429, Retry_After=2)
        elif name == "busy":
            self.reply(200, json.dumps({"secondsSinceRefusal": time.monotonic() - refused_at}).encode())
        elif name == "always-busy":
            self.reply(429, Retry_After=0)
        elif name == "moved":
            self.reply(302, Location="/elsewhere")
        elif name == "cut":
            self.reply(200, b"{}", Content_Length=100)
            self.close_connection = True
        elif name == "silent":
            self.stay_silent()
        elif "continue=" in name:
            self.reply(410)
        elif name.startswith("pods?limit="):
            self.reply(200, b'{"metadata": {"continue": "expired"}, "items": [{"page": "first"}]}')
        elif name == "pods":
            self.reply(200, b'{"items": [{"page": "whole"}]}')
        else:
            self.reply(200, json.dumps({"path": self.path}).encode())


class LogSource(Handler):
    """The one endpoint of a kubelet from which the API server reads logs."""

    def do_GET(self):
        if "follow=true" not in self.path:
            self.reply(200, f"{self.path}\n\nno newline".encode())
            return
        lines = "".join(f"{number}{'.' * 1000}\n" for number in range(5000)).encode()
        self.reply(200, lines, Content_Length=len(lines) + 1)
        self.stay_silent()
