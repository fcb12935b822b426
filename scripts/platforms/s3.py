"""SeaweedFS's S3 gateway, behind a proxy that counts requests, and can delay or fail them."""

import json
import os
import socket
import subprocess
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote

from pyarrow import fs

from scripts.platforms.packages import weed
from scripts.standalone import wait_until

BUCKET, ACCESS_KEY, SECRET_KEY = "lake", "LOOPBACKACCESSKEY", "loopback-secret-key"
MAGIC_COMMITTER = {
    "spark.hadoop.fs.s3a.committer.name": "magic",
    "spark.sql.sources.commitProtocolClass": (
        "org.apache.spark.internal.io.cloud.PathOutputCommitProtocol"
    ),
    "spark.sql.parquet.output.committer.class": (
        "org.apache.spark.internal.io.cloud.BindingParquetOutputCommitter"
    ),
}


class S3:
    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True)
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        self.requests: list[str] = []  # each as its method and its decoded path
        self.delay = 0.0
        self.fails: Callable[[str], bool] = lambda request: False
        self._server, self.port = _start_seaweedfs(folder)
        self.files = fs.S3FileSystem(  # past the proxy
            access_key=ACCESS_KEY,
            secret_key=SECRET_KEY,
            region="us-east-1",
            endpoint_override=f"http://127.0.0.1:{self.port}",
            allow_bucket_creation=True,
        )
        wait_until(self._is_ready)
        self._proxy = _Proxy(self)
        threading.Thread(target=self._proxy.serve_forever, daemon=True).start()

    @property
    def settings(self) -> dict[str, str]:
        """With keys and a region, so that S3A asks no metadata service for them."""
        options = {
            "endpoint": f"http://127.0.0.1:{self._proxy.server_port}",
            "endpoint.region": "us-east-1",
            "path.style.access": "true",
            # SeaweedFS fails a conditional copy of any object that was uploaded in parts.
            "change.detection.mode": "none",
            "aws.credentials.provider": "org.apache.hadoop.fs.s3a.SimpleAWSCredentialsProvider",
            "access.key": ACCESS_KEY,
            "secret.key": SECRET_KEY,
        }
        return {f"spark.hadoop.fs.s3a.{name}": value for name, value in options.items()}

    def close(self) -> None:
        self._proxy.shutdown()
        self._server.kill()
        self._server.wait()

    def _is_ready(self) -> bool:
        with suppress(OSError):
            self.files.create_dir(BUCKET)
            with self.files.open_output_stream(f"{BUCKET}/_ready") as file:
                return bool(file.write(bytes(4096)))
        return False


def _start_seaweedfs(folder: Path) -> tuple[subprocess.Popen, int]:
    user = {
        "name": "tests",
        "credentials": [{"accessKey": ACCESS_KEY, "secretKey": SECRET_KEY}],
        "actions": ["Admin", "Read", "List", "Write"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    roles = ("master", "volume", "filer", "s3")
    with ExitStack() as held:
        ports = {
            flag: held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for role in roles
            for flag in (f"{role}.port", f"{role}.port.grpc")
        }
    command = [weed(), "server", "-dir=.", "-ip=127.0.0.1", "-master.telemetry=false", "-s3"]
    command += ["-s3.config=users.json", "-s3.port.iceberg=0", "-master.volumeSizeLimitMB=256"]
    command += ["-volume.max=64", *(f"-{flag}={port}" for flag, port in ports.items())]
    with (folder / "log").open("w") as log:
        return subprocess.Popen(command, cwd=folder, stdout=log, stderr=log), ports["s3.port"]


class _Proxy(ThreadingHTTPServer):
    request_queue_size = 256

    def __init__(self, s3: S3) -> None:
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.s3 = s3

    def handle_error(self, request: object, client_address: object) -> None:
        """Clients hang up whenever they have read enough, or are killed."""


class _Forwarder(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def setup(self) -> None:
        super().setup()
        self.upstream = HTTPConnection("127.0.0.1", self.server.s3.port)

    def forward(self) -> None:
        s3, body = self.server.s3, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        s3.requests.append(request := f"{self.command} {unquote(self.path)}")
        time.sleep(s3.delay)
        status, headers, content = 503, [("Content-Length", "0")], b""
        if not s3.fails(request):
            self.upstream.request(self.command, self.path, body, dict(self.headers))
            answer = self.upstream.getresponse()
            status, content = answer.status, answer.read()
            headers = [each for each in answer.getheaders() if each[0] != "Transfer-Encoding"]
            headers += [("Content-Length", str(len(content)))] * answer.chunked
        self.send_response_only(status)
        for header in headers:
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward
