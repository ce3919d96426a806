find_library(GPUTAPE_OPENCL_LIBRARY OpenCL)
if(NOT opencl IN_LIST GPUTAPE_BACKENDS OR NOT GPUTAPE_OPENCL_LIBRARY)
  return()
endif()

# It stands for a user's library, which is not built with our sanitizers.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wshadow" LINK_OPTIONS "")
add_library(launcher SHARED launcher.c)
target_link_libraries(launcher PRIVATE headers_opencl ${GPUTAPE_OPENCL_LIBRARY} Threads::Threads)
set_target_properties(launcher PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
