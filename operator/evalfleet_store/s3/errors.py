"""Translating botocore's errors into outages, refusals and absent files, with messages for the user."""

from botocore import exceptions
from botocore.parsers import ResponseParserError

from evalfleet_api.errors import StoreAwayError, StoreRefusedError
from evalfleet_api.text import one_line

# botocore raises ValueError for an address or a setting that it cannot read.
ERRORS = (exceptions.BotoCoreError, exceptions.ClientError, ResponseParserError, ValueError)

_KEYS = (
    "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY in the environment, "
    "or for pods in the Secret that storage.s3.secretName names"
)
_BAD_KEYS = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")
_WRONG_REGION = ("AuthorizationHeaderMalformed", "PermanentRedirect", "IllegalLocationConstraintException")
_PASSING = ("RequestTimeout", "SlowDown", "ConditionalRequestConflict", "OperationAborted", "IncompleteBody")
# Alibaba's OSS, Volcengine's TOS and Tencent's COS.
_WANTS_BUCKET_IN_HOST = ("SecondLevelDomainForbidden", "InvalidPathAccess", "PathStyleDomainForbidden")
_NO_CONNECTION = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.FlexibleChecksumError,
    exceptions.CredentialRetrievalError,
)


class UnsupportedError(StoreRefusedError):
    """The server lacks the operation, or one of its headers."""


def wants_bucket_in_host(error: exceptions.ClientError) -> bool:
    return error.response.get("Error", {}).get("Code") in _WANTS_BUCKET_IN_HOST


def not_s3(server: str) -> StoreRefusedError:
    return StoreRefusedError(f"{server} does not answer as S3 does; check storage.s3.endpoint", may_pass=True)


def translate(error: Exception, server: str, address: str) -> OSError:
    """`address` is the s3:// address that was asked for."""
    if isinstance(error, exceptions.ClientError):
        return _of_reply(error, server, address)
    if isinstance(error, ResponseParserError):
        return not_s3(server)
    if isinstance(error, exceptions.NoCredentialsError | exceptions.PartialCredentialsError):
        return StoreRefusedError(f"there are no keys for {address}; set {_KEYS}")
    if isinstance(error, exceptions.SSLError) and "EOF" not in str(error):
        return StoreRefusedError(
            f"{_words(error)}; check storage.s3.endpoint, or name a private authority in AWS_CA_BUNDLE",
            may_pass=True,
        )
    if isinstance(error, _NO_CONNECTION):
        return StoreAwayError(f"the object store at {server} does not answer ({type(error).__name__})")
    return StoreRefusedError(f"{address} cannot be used: {_words(error)}")


def _of_reply(error: exceptions.ClientError, server: str, address: str) -> OSError:
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    code = one_line(error.response.get("Error", {}).get("Code") or str(status), 60)
    if code == "NoSuchKey":
        # A listing gets this code if the endpoint's address includes the bucket.
        is_of_a_file = error.operation_name in ("GetObject", "DeleteObject")
        return FileNotFoundError(f"{address} does not exist") if is_of_a_file else not_s3(server)
    if status == 412 or code == "FileAlreadyExists":
        return FileExistsError(f"{address} exists")
    if status == 501 or code == "NotImplemented":
        return UnsupportedError(
            f"{server} does not implement {error.operation_name} as S3 does ({_words(error)}); "
            f"keep {address} in another store, or in a folder"
        )
    if status >= 500 or status in (408, 429) or code in _PASSING:
        return StoreAwayError(f"the object store at {server} cannot serve now ({code})")
    if code == "NoSuchBucket":
        bucket = address.split("/")[2]
        return StoreRefusedError(
            f"{server} has no bucket {bucket}; create it, or name another", may_pass=True
        )
    if code in _BAD_KEYS:
        return StoreRefusedError(f"{server} does not accept the keys ({code}); check {_KEYS}", may_pass=True)
    if code in _WRONG_REGION:
        return StoreRefusedError(f"{address} is in another region ({code}); set storage.s3.region")
    if code in _WANTS_BUCKET_IN_HOST:
        return StoreRefusedError(
            f"{server} wants the bucket's name in the host's ({code}), and {address} cannot be asked so; "
            "give storage.s3.endpoint as the region's host name, with no bucket in it"
        )
    if code == "AccessDenied":
        return StoreRefusedError(
            f"{server} denies {error.operation_name} on {address}; "
            "let the keys list the bucket, and get, put and delete objects there"
        )
    # botocore puts the status where a reply has no code of S3's.
    if code.isdecimal():
        return not_s3(server)
    return StoreRefusedError(f"{server} refuses {address}: {_words(error)}", may_pass=True)


def _words(error: Exception) -> str:
    return one_line(str(error), 300)
