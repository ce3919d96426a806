gputape_layer(cli gt_launch gt_compat gt_replay_backends gt_probes)

add_executable(gputape main.c)
target_link_libraries(gputape PRIVATE gt_cli)
set_target_properties(gputape PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
