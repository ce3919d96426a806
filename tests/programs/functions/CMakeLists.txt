# Programs that were never built for tracing, so with none of the project's own flags.
enable_language(CXX)
set_property(DIRECTORY PROPERTY COMPILE_OPTIONS -O2 -Wall -Wextra)
set_property(DIRECTORY PROPERTY LINK_OPTIONS)
set(CMAKE_POSITION_INDEPENDENT_CODE OFF)

set(scenes scenes.c scenes_control.c scenes_process.c shapes.S)
add_executable(functions_scenes ${scenes})
target_compile_options(functions_scenes PRIVATE -fPIE)
target_link_options(functions_scenes PRIVATE -pie)
add_executable(functions_scenes_fixed ${scenes})
target_compile_options(functions_scenes_fixed PRIVATE -fno-pie -fcf-protection=full)
target_link_options(functions_scenes_fixed PRIVATE -no-pie)

add_executable(functions_exceptions exceptions.cpp)
add_executable(functions_exceptions_static exceptions.cpp)
target_link_options(functions_exceptions_static PRIVATE -static-libstdc++ -static-libgcc)

add_executable(functions_allocator allocator.c)
target_compile_options(functions_allocator PRIVATE -fno-builtin)
add_executable(functions_overhead ${PROJECT_SOURCE_DIR}/examples/functions/overhead.c)

foreach(name scenes scenes_fixed exceptions exceptions_static allocator overhead)
  target_link_libraries(functions_${name} PRIVATE Threads::Threads ${CMAKE_DL_LIBS} m)
endforeach()

add_library(functions_plugin SHARED plugin.c)
set_target_properties(functions_plugin PROPERTIES
  POSITION_INDEPENDENT_CODE ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
