"""`netc.dnn`: a network that behaves as one of OpenCV 4."""
