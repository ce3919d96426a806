gputape_users_programs()
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
link_libraries(Threads::Threads ${CMAKE_DL_LIBS})

add_executable(markers_own own.c)
target_include_directories(markers_own PRIVATE ${PROJECT_SOURCE_DIR}/include)

add_library(idle_roctx SHARED idle_roctx.c)
add_executable(markers_roctx roctx.c)
target_link_libraries(markers_roctx PRIVATE idle_roctx)

find_path(GPUTAPE_NVTX_INCLUDE nvtx3/nvToolsExt.h HINTS ${GPUTAPE_CUDA_INCLUDE})
if(GPUTAPE_NVTX_INCLUDE)
  add_executable(markers_nvtx nvtx.c)
  target_include_directories(markers_nvtx SYSTEM PRIVATE ${GPUTAPE_NVTX_INCLUDE})
  if(EXISTS ${GPUTAPE_NVTX_INCLUDE}/nvtx3/nvToolsExtPayload.h)
    # NCCL carries the older version, and CUDA 13 the newer.
    foreach(version 0x0103 0x0104)
      add_executable(markers_payload_${version} nvtx_payload.c)
      target_include_directories(markers_payload_${version} SYSTEM PRIVATE ${GPUTAPE_NVTX_INCLUDE})
      target_compile_definitions(markers_payload_${version} PRIVATE NVTX_EXT_PAYLOAD_COMPATID=${version})
    endforeach()
  endif()
endif()
