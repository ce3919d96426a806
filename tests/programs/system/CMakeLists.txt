gputape_users_programs()
add_executable(system_scenes scenes.c)
target_include_directories(system_scenes PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(system_scenes PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
