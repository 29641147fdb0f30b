# One GoogleTest program for each folder of tests/ that holds C++, and one program for each example.
include(GoogleTest)

add_library(kukri_test_support INTERFACE)
target_include_directories(kukri_test_support INTERFACE ${PROJECT_SOURCE_DIR}/tests)
target_compile_definitions(kukri_test_support INTERFACE KUKRI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
# Test code takes far longer to optimise than to run.
target_compile_options(kukri_test_support INTERFACE $<$<CONFIG:Release>:-Og>)
target_link_libraries(kukri_test_support INTERFACE GTest::gmock_main GTest::gmock GTest::gtest)

# A folder's tests link the layers that they need. Those not named here link the whole library.
set(layers_for_layout kukri_cli)
set(layers_for_numeric kukri_base)
set(layers_for_jit kukri_jit)
set(layers_for_emulator kukri_device)
set(layers_for_device kukri_device)
set(layers_for_c kukri_c)
set(layers_for_cli kukri_cli)
set(layers_for_toolkit kukri_user)
set(layers_for_driver kukri_ops fake_driver)

# A program that links it finds it when it asks for the driver. No other looks in its folder.
add_library(fake_driver SHARED tests/support/fake_driver.cpp)
target_include_directories(fake_driver PRIVATE src tests)
set_target_properties(fake_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1 LIBRARY_OUTPUT_DIRECTORY fake_driver)

file(GLOB test_folders CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/tests tests/*)
list(REMOVE_ITEM test_folders fuzz support)
foreach(folder IN LISTS test_folders)
  file(GLOB sources CONFIGURE_DEPENDS tests/${folder}/*.cpp)
  if(NOT sources)
    continue()
  endif()
  if(NOT DEFINED layers_for_${folder})
    set(layers_for_${folder} kukri_ops)
  endif()
  add_executable(${folder}_tests ${sources})
  target_link_libraries(${folder}_tests PRIVATE ${layers_for_${folder}} kukri_test_support)
  gtest_discover_tests(${folder}_tests DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60 PROPERTIES TIMEOUT 600)
endforeach()

# Its tests include the examples, which give one macro different values.
set_target_properties(toolkit_tests PROPERTIES UNITY_BUILD OFF)

# Only `make fuzz` builds these, for they need clang.
file(GLOB fuzz_targets CONFIGURE_DEPENDS tests/fuzz/*_fuzz.cpp)
add_custom_target(fuzzers)
foreach(source IN LISTS fuzz_targets)
  cmake_path(GET source STEM name)
  add_executable(${name} EXCLUDE_FROM_ALL ${source} tests/fuzz/entry.cpp)
  target_include_directories(${name} PRIVATE tests cli)
  target_compile_definitions(${name} PRIVATE KUKRI_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
  target_link_libraries(${name} PRIVATE kukri_ops)
  target_link_options(${name} PRIVATE -fsanitize=fuzzer)
  add_dependencies(fuzzers ${name})
endforeach()
target_sources(npy_fuzz PRIVATE cli/npy.cpp)

# With the toolkit's headers at hand, Kukri's own declarations of the driver are checked against them.
find_path(CUDA_INCLUDE_DIR cuda.h HINTS ENV CUDA_HOME /usr/local/cuda PATH_SUFFIXES include)
if(CUDA_INCLUDE_DIR)
  target_include_directories(device_tests SYSTEM PRIVATE ${CUDA_INCLUDE_DIR})
endif()

if(NVTX_INCLUDE_DIR)
  set_source_files_properties(tests/cli/profiler_test.cpp PROPERTIES COMPILE_DEFINITIONS KUKRI_NVTX
                              COMPILE_OPTIONS -isystem${NVTX_INCLUDE_DIR})
endif()

file(GLOB examples CONFIGURE_DEPENDS examples/*.cpp)
foreach(source IN LISTS examples)
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE kukri::kukri)
  add_test(NAME example.${name} COMMAND example_${name})
endforeach()
