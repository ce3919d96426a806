gputape_opencl_programs()
include_directories(${PROJECT_SOURCE_DIR}/include)
link_libraries(headers_opencl ${GPUTAPE_OPENCL_LIBRARY} Threads::Threads ${CMAKE_DL_LIBS})

add_executable(guest_allocator allocator.c)
add_executable(guest_handlers handlers.c)
add_executable(guest_resources resources.c)
