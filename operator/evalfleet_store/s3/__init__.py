"""Storage in an S3 bucket. Only this package imports botocore, and only an s3:// location imports it."""

from evalfleet_store.s3.storage import S3Storage, open_s3

__all__ = ["S3Storage", "open_s3"]
