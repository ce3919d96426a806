gputape_layer(replay_backends gt_replay ${CMAKE_DL_LIBS})

# Each back end that is built and has files in its replay/ folder defines gt_NAME_replay there.
set(built "")
foreach(name ${GPUTAPE_BACKENDS})
  file(GLOB sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/src/backends/${name}/replay/*.c)
  if(sources)
    target_sources(gt_replay_backends PRIVATE ${sources})
    target_link_libraries(gt_replay_backends PRIVATE headers_${name})
    string(APPEND built "GT_BACKEND(${name})")
  endif()
endforeach()
file(CONFIGURE OUTPUT replay_backends.def CONTENT "${built}\n")
target_include_directories(gt_replay_backends PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
