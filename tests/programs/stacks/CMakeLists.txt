gputape_opencl_programs()
add_library(launcher SHARED launcher.c)
target_link_libraries(launcher PRIVATE headers_opencl ${GPUTAPE_OPENCL_LIBRARY} Threads::Threads)
set_target_properties(launcher PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
