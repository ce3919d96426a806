find_library(CMOCKA cmocka REQUIRED)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)

file(GLOB unit_tests CONFIGURE_DEPENDS unit/test_*.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gt_cli ${CMOCKA})
  add_test(NAME unit/${name} COMMAND ${name})
  # None of the reasons in support/skips.py applies to a unit test.
  if(NOT "$ENV{CI}" STREQUAL "")
    set_tests_properties(unit/${name} PROPERTIES FAIL_REGULAR_EXPRESSION "\\[  SKIPPED \\]")
  endif()
endforeach()

# These parts of the runtime need no process to live in.
foreach(part choice length estimator portion)
  target_sources(test_sampling PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/sampling/${part}.c)
endforeach()
foreach(part frames peek thread_frames)
  target_sources(test_thread_frames PRIVATE ${PROJECT_SOURCE_DIR}/src/host/stacks/${part}.c)
endforeach()
target_sources(test_pace PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/record/pace.c)
target_sources(test_live_tensors PRIVATE ${PROJECT_SOURCE_DIR}/src/runtime/record/tensors.c)

# Without libFuzzer a target runs once on each file named, which keeps it compiling and testable.
file(GLOB fuzz_targets CONFIGURE_DEPENDS fuzz/fuzz_*.c)
if(NOT TARGET gt_patcher)
  list(FILTER fuzz_targets EXCLUDE REGEX "/fuzz_elf\\.c$")
endif()
foreach(source ${fuzz_targets})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE gt_cli $<TARGET_NAME_IF_EXISTS:gt_patcher>)
  if(GPUTAPE_FUZZ)
    target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(${name} PRIVATE fuzz/run_files.c)
  endif()
endforeach()

# A folder's programs stand for users', which are not built with our sanitizers.
macro(gputape_users_programs)
  set_directory_properties(PROPERTIES COMPILE_OPTIONS "-Wall;-Wextra;-Wshadow" LINK_OPTIONS "")
endmacro()

# The same, but leaves the folder where there is no OpenCL.
find_library(GPUTAPE_OPENCL_LIBRARY OpenCL)
macro(gputape_opencl_programs)
  if(NOT opencl IN_LIST GPUTAPE_BACKENDS OR NOT GPUTAPE_OPENCL_LIBRARY)
    return()
  endif()
  gputape_users_programs()
endmacro()

file(GLOB program_lists CONFIGURE_DEPENDS programs/*/CMakeLists.txt)
if(NOT CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  # Debian has no compiler for HIP there, nor a cross compiler for MPI.
  list(FILTER program_lists EXCLUDE REGEX "/(functions|hip|amd_sdk|mpi)/CMakeLists")
endif()
foreach(list ${program_lists})
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()

file(GLOB scripts CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} e2e/test_*.py gpu/test_*.py)
foreach(script ${scripts})
  string(REGEX REPLACE "\\.py$" "" name ${script})
  add_test(NAME ${name} COMMAND ${GPUTAPE_PYTHON} -B -m pytest tests/${script}
    WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "GPUTAPE_BUILD=${PROJECT_BINARY_DIR};GPUTAPE_SANITIZED=$<BOOL:${GPUTAPE_SANITIZE}>"
    SKIP_REGULAR_EXPRESSION "\n[0-9]+ skipped in " TIMEOUT 600)
endforeach()

# The longest start first, so that no core waits for one at the end.
foreach(name job_replay replay_causes hip_replay operators tensor_searches opencl_record last status ring
    export_timelines guides profilers_habits report_html replay resources status_launchers)
  set_tests_properties(e2e/test_${name} PROPERTIES COST 100)
endforeach()
