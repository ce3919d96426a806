find_library(GPUTAPE_OPENCL_LIBRARY OpenCL)
if(NOT opencl IN_LIST GPUTAPE_BACKENDS OR NOT GPUTAPE_OPENCL_LIBRARY)
  return()
endif()

add_executable(heat heat.c)
set_target_properties(heat PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
target_include_directories(heat PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(heat PRIVATE headers_opencl ${GPUTAPE_OPENCL_LIBRARY} ${CMAKE_DL_LIBS})
