find_library(GPUTAPE_OPENCL_LIBRARY OpenCL)
if(NOT opencl IN_LIST GPUTAPE_BACKENDS OR NOT GPUTAPE_OPENCL_LIBRARY)
  return()
endif()

# These stand for users' programs, which are not built with our sanitizers.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wshadow" LINK_OPTIONS "")
include_directories(${PROJECT_SOURCE_DIR}/include)
link_libraries(headers_opencl ${GPUTAPE_OPENCL_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

add_executable(guest_allocator allocator.c)
add_executable(guest_handlers handlers.c)
add_executable(guest_resources resources.c)
