"""The schema of BVLC Caffe and its forks."""

from netc.formats.proto import Schema


def new_schema() -> Schema:
    """A copy that plug-ins may extend."""
    return Schema.beside(__file__, "bvlc.schema", "forks.schema")


SCHEMA = new_schema()

# The fields of a FillerParameter, in the order of `Filler`.
FILLER_FIELDS = ("type", "value", "min", "max", "mean", "std", "sparse", "variance_norm")

# How the name of the net ends in a caffemodel that netc made of fillers.
UNTRAINED_SUFFIX = " (untrained)"
