file(GLOB sources CONFIGURE_DEPENDS *.c)
target_sources(gputape-runtime PRIVATE ${sources})
target_link_libraries(gputape-runtime PRIVATE dep::iberty)
