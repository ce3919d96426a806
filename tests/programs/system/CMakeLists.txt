# It stands for a user's program, which is not built with our sanitizers.
set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wshadow" LINK_OPTIONS "")
add_executable(system_scenes scenes.c)
target_include_directories(system_scenes PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(system_scenes PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
