foreach(name make_tape corrupt_upload)
  add_executable(replay_${name} ${name}.c)
  target_link_libraries(replay_${name} PRIVATE gt_tape)
endforeach()
