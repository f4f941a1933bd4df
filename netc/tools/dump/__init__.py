"""`netc dump`: the blobs of a forward pass and their gradients, as `.npz` or as Caffe's files."""
