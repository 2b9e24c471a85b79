"""Objects in S3, which are read from temporary copies."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from threading import Lock
from typing import Any
from uuid import uuid4

import boto3
from botocore import exceptions
from botocore.config import Config

from loadstone.engines.scratch import scratch_folder
from loadstone.intake.storage.folder import digest_of
from loadstone.model.errors import ChangedMeanwhile, EngineError
from loadstone.model.source import S3, File

KEPT_BYTES = 2**30
"""What was downloaded for its digest waits on disk for its load, until this much does. The rest is downloaded again."""

_CHECK_CREDENTIALS = "Check AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
# What servers and credential helpers say is never shown, as it may repeat a key or a signature.
_REFUSALS = {
    "NoSuchBucket": "there is no such bucket",
    "AccessDenied": "access is denied. The credentials need s3:ListBucket and s3:GetObject",
    "InvalidAccessKeyId": f"the access key is unknown. {_CHECK_CREDENTIALS}",
    "SignatureDoesNotMatch": f"the secret key is wrong. {_CHECK_CREDENTIALS}",
    "ExpiredToken": "the credentials have expired. Renew them",
    "InvalidObjectState": "the object is archived. Restore it",
}
_FAILURES = {
    (
        exceptions.NoCredentialsError,
        exceptions.PartialCredentialsError,
    ): f"no credentials are set. {_CHECK_CREDENTIALS}",
    (exceptions.ProfileNotFound,): "the AWS configuration has no such profile. Check AWS_PROFILE",
    (exceptions.SSLError,): "no secure connection could be made. Check AWS_ENDPOINT_URL and AWS_CA_BUNDLE",
    (exceptions.ConnectionError,): "the server cannot be reached. Check the network, and AWS_ENDPOINT_URL if it is set",
    (exceptions.HTTPClientError, exceptions.IncompleteReadError): "the connection broke off. Run again",
    (ValueError,): "the endpoint, or another setting of AWS, is not valid. Check AWS_ENDPOINT_URL",
}


class Buckets:
    def __init__(self, client: Any, folder: Path) -> None:
        self._client, self._folder = client, folder
        self._kept: dict[File, Path] = {}
        self._kept_bytes = 0
        self._keeping = Lock()

    def find(self, wildcards: str) -> list[File]:
        fixed = re.split(r"[*?[]", wildcards)[0]
        listed = self._list(fixed, is_deep="/" in wildcards.removeprefix(fixed))
        return [file for file in listed if _fits(file.name.split("/"), wildcards.split("/"))]

    def as_they_are(self, names: Sequence[str]) -> list[File]:
        shared = os.path.commonprefix(list(names))  # noqa: RUF071
        return self._list(shared, is_deep=any("/" in name.removeprefix(shared) for name in names))

    def digest(self, file: File) -> str:
        """Of the content. An ETag will not do: it also depends on how the object was uploaded and encrypted."""
        path = self._copy(file)
        digest = digest_of(path)
        with self._keeping:
            if self._kept_bytes < KEPT_BYTES and file.stamp not in self._kept:
                self._kept[file.stamp] = path
                self._kept_bytes += file.size
            else:
                path.unlink()
        return digest

    @contextmanager
    def on_disk(self, file: File) -> Iterator[Path]:
        path = self._copy(file)
        try:
            yield path
        finally:
            path.unlink()

    def _list(self, prefix: str, is_deep: bool) -> list[File]:
        bucket, key = _split(prefix)
        with _plain_errors(prefix):
            pages = self._client.get_paginator("list_objects_v2").paginate(
                Bucket=bucket, Prefix=key, **({} if is_deep else {"Delimiter": "/"})
            )
            return [
                File(f"{S3}{bucket}/{o['Key']}", o["Size"], int(o["LastModified"].timestamp()) * 10**9, etag=o["ETag"])
                for page in pages
                for o in page.get("Contents", ())
                if not o["Key"].endswith("/")
            ]

    def _copy(self, file: File) -> Path:
        """A copy of the version that was listed, which is the caller's to remove."""
        with self._keeping:
            if kept := self._kept.pop(file.stamp, None):
                self._kept_bytes -= file.size
                return kept
        bucket, key = _split(file.name)
        # The end of a name tells the format.
        path = self._folder / f"{uuid4().hex}-{re.sub(r'[^A-Za-z0-9.]', '_', PurePosixPath(key).name[-40:])}"
        with _plain_errors(file.name):
            body = self._client.get_object(Bucket=bucket, Key=key, IfMatch=file.etag)["Body"]
            with closing(body), path.open("wb") as copy:
                shutil.copyfileobj(body, copy, 2**20)
        return path


@contextmanager
def connect(url: str) -> Iterator[Buckets]:
    """The URL is only for messages: credentials, region and endpoint come from the standard AWS configuration."""
    with _plain_errors(url):
        client = boto3.Session().client("s3", config=Config(connect_timeout=10))
    with closing(client), scratch_folder() as folder:
        yield Buckets(client, folder)


def _split(url: str) -> tuple[str, str]:
    bucket, _, key = url.removeprefix(S3).partition("/")
    return bucket, key


def _fits(parts: Sequence[str], globs: Sequence[str]) -> bool:
    """As in a folder, a wildcard stops at a slash, and passes over names that start with a dot."""
    if not parts or not globs:
        return not parts and not globs
    is_seen = not parts[0].startswith(".") or globs[0].startswith(".")
    if globs[0] == "**":
        return _fits(parts, globs[1:]) or (is_seen and _fits(parts[1:], globs))
    return is_seen and fnmatchcase(parts[0], globs[0]) and _fits(parts[1:], globs[1:])


@contextmanager
def _plain_errors(url: str) -> Iterator[None]:
    try:
        yield
    except exceptions.ClientError as error:
        code = error.response.get("Error", {}).get("Code", "")
        code = {"403": "AccessDenied"}.get(code, code)
        if code in ("PreconditionFailed", "NoSuchKey"):
            raise ChangedMeanwhile(url) from None
        raise EngineError(f"Cannot read {url}: {_REFUSALS.get(code, f'the server answers {code!r}')}.") from None
    except (exceptions.BotoCoreError, ValueError) as error:
        causes = (cause for kinds, cause in _FAILURES.items() if isinstance(error, kinds))
        cause = next(causes, f"{type(error).__name__}. Check the AWS configuration")
        raise EngineError(f"Cannot read {url}: {cause}.") from None
    except OSError as error:
        raise EngineError(f"Cannot copy {url} to the temporary folder: {error.strerror}. TMPDIR moves that.") from None
