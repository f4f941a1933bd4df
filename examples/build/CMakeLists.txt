cmake_minimum_required(VERSION 3.20)
project(lenet NONE)

find_program(NETC netc REQUIRED)

# netc writes down every file that it read, so DEPENDS need not know of the weights.
function(netc_compile output model)
  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  add_custom_command(
    OUTPUT ${output}
    BYPRODUCTS ${output}.json
    COMMAND ${NETC} ${model} ${ARGN} -o ${output} --quiet --werror
            --depfile ${output}.d --manifest ${output}.json
    DEPENDS ${model}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()

netc_compile(lenet.onnx ../lenet/lenet.prototxt -O2)
add_custom_target(models ALL DEPENDS lenet.onnx)
