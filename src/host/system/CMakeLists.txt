# It runs in the launcher, so that the program gains no thread and no descriptor.
file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(gt_system STATIC ${sources})
target_link_libraries(gt_system PUBLIC gt_tape Threads::Threads)
