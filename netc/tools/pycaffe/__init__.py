"""`netc.caffe`: a network that behaves as one of pycaffe."""
