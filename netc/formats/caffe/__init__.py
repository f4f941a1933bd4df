"""Caffe's files: the schema with its forks, blobs and weights."""
