"""An S3 server on loopback that can be told to refuse requests."""

import threading
from contextlib import contextmanager

import pytest

from support.peers import peer

SECRET = "not-a-real-secret"


class S3:
    """Moto on loopback. `fault(method, path)` may give a status to answer with instead."""

    def __init__(self):
        server = peer("moto.server")
        self.fault, self._thread = None, threading.local()
        self._app = server.DomainDispatcherApplication(server.create_backend_app)
        # Moto's buckets belong to the process, and would outlive an earlier server.
        peer("werkzeug.test").Client(self._app).post("/moto-api/reset").close()
        self.server = peer("werkzeug.serving").make_server("127.0.0.1", 0, self, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.server.server_port}"
        self.options = {"key": "dummy", "secret": SECRET, "endpoint_url": self.endpoint}
        self.client = peer("boto3").client(
            "s3",
            "us-east-1",
            endpoint_url=self.endpoint,
            aws_access_key_id="dummy",
            aws_secret_access_key=SECRET,
        )

    @property
    def request(self):
        """The WSGI environment of the request that `fault` is asked about."""
        return self._thread.request

    def lose_answer(self):
        """For `fault`: carry the request out, and give the status of a gateway that timed out."""
        list(self._app(self.request, lambda *_: None))
        self.request["CONTENT_LENGTH"] = "0"
        return 504

    def __call__(self, request, respond):
        self._thread.request = request
        if status := self.fault and self.fault(request["REQUEST_METHOD"], request["PATH_INFO"]):
            request["wsgi.input"].read(int(request.get("CONTENT_LENGTH") or 0))
            respond(f"{status} Refused", [("Content-Type", "application/xml")])
            return [f"<Error><Code>Odd</Code><Message>no to {SECRET}</Message></Error>".encode()]
        return self._app(request, respond)

    def objects(self, bucket):
        listed = self.client.list_objects_v2(Bucket=bucket).get("Contents", [])
        return {
            each["Key"]: self.client.get_object(Bucket=bucket, Key=each["Key"])["Body"].read()
            for each in listed
        }


@contextmanager
def running_s3():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")  # so that the retries under test are ours
        store = S3()
        threading.Thread(target=store.server.serve_forever, daemon=True).start()
        yield store
        store.server.shutdown()
        store.server.server_close()
