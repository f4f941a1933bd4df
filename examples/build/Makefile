# netc writes down every file that it read, so this rule need not know of the weights.
MODEL ?= ../lenet/lenet.prototxt

lenet.onnx: $(MODEL)
	netc $< -O2 -o $@ --quiet --werror --depfile $@.d --manifest $@.json

-include lenet.onnx.d
