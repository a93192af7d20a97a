"""The fast way to download many small objects: a signed GET, tried once.

The S3 client spends more CPU time on a request than the readers do on the file. This takes a
quarter of that. It gives up on anything but the very object that was listed, and the caller then
asks the client, which retries, follows redirects and words the failure.
"""

import hashlib
import zlib
from base64 import b64encode
from collections.abc import Callable
from functools import cache
from http import HTTPStatus
from typing import Any
from urllib.parse import SplitResult, quote, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3
from botocore import UNSIGNED
from botocore.awsrequest import AWSRequest
from fsspec.asyn import sync

from runlake.pipelines.sources.listing import Listed

_ANY_KEY = "key"
_SIGNING_EVENT = "before-sign.s3.GetObject"
# Those that the client checks too.
_CHECKSUMS: dict[str, Callable[[bytes], bytes]] = {
    "x-amz-checksum-crc32": lambda data: zlib.crc32(data).to_bytes(4),
    "x-amz-checksum-sha1": lambda data: hashlib.sha1(data).digest(),
    "x-amz-checksum-sha256": lambda data: hashlib.sha256(data).digest(),
}


class DirectDownloads:
    """Of one bucket, at the address and with the credentials that the client has for it."""

    def __init__(self, client: Any, address: str) -> None:
        self._client = client
        settings = client.s3.meta.config
        url, self._signer = _url_and_signer(client, client.split_path(address)[0])
        self._origin, self._root = f"{url.scheme}://{url.netloc}", url.path.removesuffix(_ANY_KEY)
        self._connections = _connections(
            self._origin, settings.max_pool_connections, settings.read_timeout
        )
        # A proxy must not be gone round, and only the client knows how to use one.
        has_proxy = url.scheme in getproxies() and not proxy_bypass(url.netloc)
        self._has_given_up = bool(has_proxy or settings.proxies)

    def content(self, file: Listed) -> bytes | None:
        """After a failure it gives None for every file, so that none waits twice."""
        if self._has_given_up:
            return None
        path = self._root + quote(self._client.split_path(file.address)[1], safe="/~")
        request = AWSRequest("GET", self._origin + path, {"x-amz-checksum-mode": "ENABLED"})
        if self._signer:
            self._signer.add_auth(request)
        headers = dict(request.headers.items())
        try:
            answer = self._connections.urlopen(
                "GET", path, headers=headers, redirect=False, decode_content=False
            )
        except urllib3.exceptions.HTTPError:
            answer = None
        if answer is None or answer.status != HTTPStatus.OK:
            self._has_given_up = True
            return None
        return answer.data if _is_as_listed(answer, file) else None


def _url_and_signer(client: Any, bucket: str) -> tuple[SplitResult, Any]:
    """The client hands its signer to listeners while it makes a URL. An anonymous one has none."""
    signing: dict[str, Any] = {}

    def listen(**details: Any) -> None:
        signing.update(details)

    events = client.s3.meta.events
    events.register(_SIGNING_EVENT, listen)
    try:
        url = urlsplit(client.url(f"{bucket}/{_ANY_KEY}"))
    finally:
        events.unregister(_SIGNING_EVENT, listen)
    if signing["signature_version"] is UNSIGNED:
        return url, None
    make_signer = signing["request_signer"].get_auth_instance
    return url, sync(client.loop, make_signer, "s3", client.s3.meta.region_name, "s3v4")


def _is_as_listed(answer: Any, file: Listed) -> bool:
    data, headers = answer.data, answer.headers
    return f"{len(data)}:{headers.get('ETag')}" == file.fingerprint and all(
        b64encode(checksum(data)).decode() == headers[name]
        for name, checksum in _CHECKSUMS.items()
        if name in headers
    )


@cache
def _connections(origin: str, most: int, timeout: float) -> Any:
    return urllib3.connection_from_url(origin, maxsize=most, timeout=timeout, retries=False)
