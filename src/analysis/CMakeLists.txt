gputape_layer(analysis gt_import m ${CMAKE_DL_LIBS})

# The compiler's dependency files do not list what .incbin reads.
file(GLOB page_files CONFIGURE_DEPENDS view/page/*)
set_source_files_properties(view/page.S PROPERTIES
  OBJECT_DEPENDS "${page_files}" COMPILE_OPTIONS "-Wa,-I${PROJECT_SOURCE_DIR}/src")
