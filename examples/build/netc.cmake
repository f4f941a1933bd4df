find_program(NETC netc REQUIRED)

# netc_compile(OUTPUT MODEL [OPTIONS...])
#
# The suffix of OUTPUT chooses the target. The files that netc writes beside it are outputs of the
# same rule, so a target may list `lenet.c` and `lenet.h` among its sources.
function(netc_compile output model)
  cmake_path(ABSOLUTE_PATH model NORMALIZE)
  cmake_path(GET output EXTENSION LAST_ONLY suffix)
  cmake_path(REMOVE_EXTENSION output LAST_ONLY OUTPUT_VARIABLE stem)

  set(companions)
  if(suffix STREQUAL ".c")
    list(APPEND companions ${stem}.h)
    if(NOT "--embed-weights" IN_LIST ARGN)
      list(APPEND companions ${stem}.weights)
    endif()
  elseif(suffix STREQUAL ".py")
    list(APPEND companions ${stem}.safetensors)
  elseif(suffix STREQUAL ".prototxt")
    list(APPEND companions ${stem}.caffemodel)
  elseif(suffix STREQUAL ".pb")
    list(APPEND companions ${stem}.init.pb)
  endif()

  # netc writes down every file that it read, so DEPENDS need not know of the weights.
  add_custom_command(
    OUTPUT ${output} ${companions}
    BYPRODUCTS ${output}.json
    COMMAND ${NETC} ${model} ${ARGN} -o ${output} --quiet --werror
            --depfile ${output}.d --manifest ${output}.json
    DEPENDS ${model}
    DEPFILE ${output}.d
    VERBATIM)
endfunction()
