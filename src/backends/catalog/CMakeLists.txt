# What the command line knows of each vendor's counters, from its counters/catalog/ folder.
gputape_layer(counter_catalog gt_base ${CMAKE_DL_LIBS})

# AMD's needs no headers.
file(GLOB sources CONFIGURE_DEPENDS ../hsa/counters/catalog/*.c ../hsa/counters/metrics/*.c)
target_sources(gt_counter_catalog PRIVATE ${sources})

if(cuda IN_LIST GPUTAPE_BACKENDS)
  set(folder ${PROJECT_SOURCE_DIR}/src/backends/cuda)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/counters/catalog/*.c ${folder}/counters/metrics/*.c)
  target_sources(gt_counter_catalog PRIVATE ${sources} ${folder}/cupti_search.c)
  target_link_libraries(gt_counter_catalog PRIVATE headers_cuda)
endif()
