file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
list(FILTER sources EXCLUDE REGEX "/main\\.c$|/cli/compat/[^/]*$")
add_library(gt_cli STATIC ${sources})
target_link_libraries(gt_cli PUBLIC gt_host gt_system gt_import gt_analysis gt_export gt_replay_backends gt_compat)
target_link_libraries(gt_cli PRIVATE gt_probes gt_counter_catalog gt_call_names ${CMAKE_DL_LIBS})

add_executable(gputape main.c)
target_link_libraries(gputape PRIVATE gt_cli)
set_target_properties(gputape PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

# compat/NAME.c is the stand-in for the tool NAME.
file(GLOB stand_ins CONFIGURE_DEPENDS compat/*.c)
foreach(source ${stand_ins})
  get_filename_component(tool ${source} NAME_WE)
  add_executable(compat_${tool} ${source})
  target_link_libraries(compat_${tool} PRIVATE gt_cli)
  set_target_properties(compat_${tool} PROPERTIES
    OUTPUT_NAME ${tool} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/compat)
endforeach()

add_executable(gputape-exit launching/exit/main.c)
target_include_directories(gputape-exit PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(gputape-exit PRIVATE -fno-sanitize=all)
target_link_options(gputape-exit PRIVATE -static -s -fno-sanitize=all)
set_target_properties(gputape-exit PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/gputape)
