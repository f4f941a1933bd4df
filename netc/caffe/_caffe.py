"""The classes of pycaffe's extension module, against which scripts check types."""

from netc.tools.pycaffe.blob import Blob, BlobVec
from netc.tools.pycaffe.layers import Layer
from netc.tools.pycaffe.net import Net

__all__ = ["Blob", "BlobVec", "Layer", "Net"]
