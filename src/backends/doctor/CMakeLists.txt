gputape_layer(probes gt_replay_backends)

# Each back end with a doctor/probe.c can be tried by `gputape doctor`.
foreach(name ${GPUTAPE_BACKENDS})
  set(source ${PROJECT_SOURCE_DIR}/src/backends/${name}/doctor/probe.c)
  if(EXISTS ${source})
    target_sources(gt_probes PRIVATE ${source})
    target_link_libraries(gt_probes PRIVATE headers_${name})
  endif()
endforeach()
list(JOIN GPUTAPE_BACKENDS ", " built)
target_compile_definitions(gt_probes PRIVATE "GPUTAPE_BUILT_BACKENDS=\"${built}\"")
