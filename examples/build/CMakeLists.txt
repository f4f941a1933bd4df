cmake_minimum_required(VERSION 3.20)
project(lenet NONE)

include(netc.cmake)

netc_compile(lenet.onnx ../lenet/lenet.prototxt -O2)
add_custom_target(models ALL DEPENDS lenet.onnx)
