"""muster-transfer in a bare environment, and servers on loopback that answer as a test tells them to."""

import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit

import pytest


class Transfer:
    def __init__(self, program, parent):
        self.program = program
        self.folder = parent / "data"

    def start(self, *arguments, url, **variables):
        environment = {"MUSTER_TRANSFER_URL": str(url), "MUSTER_TRANSFER_BACKOFF_MILLISECONDS": "1"}
        environment |= {name: str(value) for name, value in variables.items()}
        assert not str(url).startswith("s3:") or {"AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"} & set(environment)
        return subprocess.Popen([self.program, *arguments], env=environment, stderr=subprocess.PIPE, encoding="utf-8")

    def finish(self, process, code=0):
        """Returns what it said, or for a failure its last line. Tests mark all that must stay hidden with SECRET."""
        try:
            said = process.communicate(timeout=120)[1]
        finally:
            process.kill()
        assert process.returncode == code, said
        assert "SECRET" not in said.replace("AWS_SECRET_ACCESS_KEY", "")
        errors = [line for line in said.splitlines() if line.startswith("error: ")]
        assert errors == (said.splitlines()[-1:] if code else [])
        return errors[0] if code else said

    def run(self, *arguments, code=0, **variables):
        return self.finish(self.start(*arguments, **variables), code)

    def fetch(self, url, *flags, **options):
        return self.run("fetch", self.folder, *flags, url=url, **options)

    def store(self, url, *names, **options):
        return self.run("store", self.folder, *names, url=url, **options)

    def files(self):
        return {
            str(path.relative_to(self.folder)): path.read_bytes() for path in self.folder.rglob("*") if path.is_file()
        }

    def write(self, files):
        for name, content in files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_bytes(content)

    def left_nothing(self):
        return [path.name for path in self.folder.parent.iterdir()] == [".data.lock"]


@pytest.fixture
def transfer(bin_dir, tmp_path):
    return Transfer(bin_dir / "muster-transfer", tmp_path / "inputs")


class Request(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *arguments):
        pass

    def do_GET(self):
        parts = urlsplit(self.path)
        self.name, self.query = unquote(parts.path), dict(parse_qsl(parts.query, keep_blank_values=True))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.requests.append(self)
        answers = self.server.answers
        (answers.pop(0) if len(answers) > 1 else answers[0])(self)

    do_PUT = do_POST = do_DELETE = do_GET

    def reply(self, body=b"", status=200, headers=None, cut_at=None):
        body = body.encode() if isinstance(body, str) else body
        self.send_response(status)
        for name, value in ({"Content-Length": len(body), "Connection": "close"} | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body[:cut_at])


class Server(ThreadingHTTPServer):
    request_queue_size = 64


@pytest.fixture
def serve():
    """serve(*answers) starts a server. Each answer is bytes or a function of the request, and the last one repeats."""
    servers = []

    def start(*answers, host="127.0.0.1", certificate=None):
        server = Server((host, 0), Request)
        server.answers = [a if callable(a) else lambda request, body=a: request.reply(body) for a in answers]
        server.requests = []
        server.url = f"{'https' if certificate else 'http'}://{host}:{server.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate, certificate.with_suffix(".key"))
            server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.005], daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="session")
def certificate(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, with its key beside it."""
    path = tmp_path_factory.mktemp("tls") / "server.crt"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    command += ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", path, "-keyout", path.with_suffix(".key")], check=True, capture_output=True)
    return path
