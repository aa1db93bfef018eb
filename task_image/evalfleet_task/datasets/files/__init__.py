"""Finding the files of a dataset: on disk, in S3, on the Hub or in a ConfigMap."""
