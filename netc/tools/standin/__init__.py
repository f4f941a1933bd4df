"""What `netc.dnn` and `netc.caffe` share: a model that is compiled as its caller uses it."""
