# What the commands, the patcher and the runtime share.
file(GLOB shared CONFIGURE_DEPENDS *.c)
add_library(gt_host STATIC ${shared})
set_target_properties(gt_host PROPERTIES C_VISIBILITY_PRESET hidden)
target_link_libraries(gt_host PUBLIC gt_base)
target_link_libraries(gputape-runtime PRIVATE gt_host)

# A folder with a CMakeLists.txt adds itself to the runtime, or makes programs beside it.
set(beside_runtime ${PROJECT_BINARY_DIR}/lib/gputape)
file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
