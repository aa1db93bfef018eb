"""Storage in an S3 bucket. Only this package imports botocore, and only an s3:// location imports it."""
