if(cuda IN_LIST GPUTAPE_BACKENDS)
  add_library(simulated_denial SHARED simulated_denial.c)
  target_link_libraries(simulated_denial PRIVATE headers_cuda)
  set_target_properties(simulated_denial PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/simulated_denial)
endif()
