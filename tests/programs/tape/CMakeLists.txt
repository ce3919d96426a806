# These write tapes through the library, as the runtime does.
add_executable(tape_sample sample.c)
target_link_libraries(tape_sample PRIVATE gt_tape)

add_executable(tape_load load.c)
target_link_libraries(tape_load PRIVATE gt_import)
