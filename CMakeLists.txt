cmake_minimum_required(VERSION 3.25)
project(kukri VERSION 0.1.0 LANGUAGES CXX)

option(KUKRI_TESTS "Build the tests and examples" ${PROJECT_IS_TOP_LEVEL})
option(KUKRI_PYTHON "Build the Python module" OFF)
set(KUKRI_SANITIZE "" CACHE STRING "Sanitizers for the host code: address,undefined or thread")
set(KUKRI_NVRTC_PREFIX "" CACHE PATH "One more toolkit or virtual environment in which to look for NVRTC")

if(PROJECT_IS_TOP_LEVEL)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug, Release or RelWithDebInfo" FORCE)
  endif()
  string(REPLACE "-O3" "-O2" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  find_program(CCACHE ccache)
  if(CCACHE)
    set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
  endif()
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)

include(GNUInstallDirs)
include(cmake/dependencies.cmake)

# Most of a file's time goes on reading headers, so several files share one run of the compiler. Their private
# names must therefore differ within a folder.
if(NOT DEFINED CMAKE_UNITY_BUILD)
  set(CMAKE_UNITY_BUILD ON)
  set(CMAKE_UNITY_BUILD_BATCH_SIZE 12)
endif()

# Host code shares its arithmetic with kernels, which fuse a multiply and an add only where told to.
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers -ffp-contract=off -fno-semantic-interposition)
if(KUKRI_SANITIZE)
  add_compile_options(-fsanitize=${KUKRI_SANITIZE} -fno-sanitize-recover=all -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=${KUKRI_SANITIZE})
  if(KUKRI_SANITIZE STREQUAL thread AND CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # The emulator drops fibers in mid-call, whose frames would overflow TSan's record of the stack.
    add_compile_options(--param=tsan-instrument-func-entry-exit=0)
  endif()
endif()

# kukri::toolkit: the device headers alone, for kernels of your own.
add_library(kukri_toolkit INTERFACE)
add_library(kukri::toolkit ALIAS kukri_toolkit)
target_include_directories(kukri_toolkit INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                   $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_compile_features(kukri_toolkit INTERFACE cxx_std_20)

# What Kukri's own host code compiles with.
add_library(kukri_internal INTERFACE)
target_include_directories(kukri_internal INTERFACE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kukri_internal INTERFACE kukri_toolkit kukri_fmt nlohmann_json::nlohmann_json)

# One static library for each folder of src/, linked to the layers that it stands on.
function(kukri_layer name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS src/${name}/*.cpp)
  if(sources)
    add_library(kukri_${name} STATIC ${sources})
    target_link_libraries(kukri_${name} PUBLIC $<BUILD_INTERFACE:kukri_internal> ${ARGN})
  else()
    add_library(kukri_${name} INTERFACE)
    target_link_libraries(kukri_${name} INTERFACE $<BUILD_INTERFACE:kukri_internal> ${ARGN})
  endif()
  set(kukri_layers ${kukri_layers} kukri_${name} PARENT_SCOPE)
endfunction()

kukri_layer(base Threads::Threads ${CMAKE_DL_LIBS})
kukri_layer(layout kukri_base)
kukri_layer(emulator kukri_base $<BUILD_INTERFACE:Boost::context> $<INSTALL_INTERFACE:Boost::context>)
kukri_layer(jit kukri_base)
kukri_layer(device kukri_jit kukri_emulator)
kukri_layer(plan kukri_device kukri_layout)
kukri_layer(ops kukri_plan)
kukri_layer(user kukri_ops)

file(GLOB_RECURSE device_headers CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/include include/kukri/*.hpp)
list(FILTER device_headers INCLUDE REGEX "^kukri/(base|layout|numeric|arch|tile|kernel)/")
list(REMOVE_ITEM device_headers kukri/layout/text.hpp)  # host only
list(JOIN device_headers "," header_names)
list(TRANSFORM device_headers PREPEND ${PROJECT_SOURCE_DIR}/include/)
add_custom_command(OUTPUT embedded_headers.cpp
  COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}/include -DHEADERS=${header_names}
          -DOUTPUT=embedded_headers.cpp -P ${PROJECT_SOURCE_DIR}/cmake/embed_headers.cmake
  DEPENDS ${device_headers} cmake/embed_headers.cmake VERBATIM)
target_sources(kukri_jit PRIVATE ${PROJECT_BINARY_DIR}/embedded_headers.cpp)
set_source_files_properties(${PROJECT_BINARY_DIR}/embedded_headers.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(kukri_jit SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
if(NVTX_INCLUDE_DIR)
  set_source_files_properties(src/base/trace.cpp PROPERTIES COMPILE_DEFINITIONS KUKRI_NVTX
                              COMPILE_OPTIONS -isystem${NVTX_INCLUDE_DIR})
endif()
if(KUKRI_NVRTC_PREFIX)
  set_source_files_properties(src/jit/nvrtc_search.cpp PROPERTIES
                              COMPILE_DEFINITIONS KUKRI_NVRTC_PREFIX="${KUKRI_NVRTC_PREFIX}")
endif()

# kukri::kukri: the whole library. Its users see only the public headers.
add_library(kukri_library INTERFACE)
add_library(kukri::kukri ALIAS kukri_library)
target_link_libraries(kukri_library INTERFACE kukri_toolkit $<LINK_ONLY:kukri_user>)
# Distributions build Boost's archives for programs. A shared object can hold them only if it hides them.
target_link_options(kukri_library INTERFACE LINKER:--exclude-libs,libboost_context.a)

# kukri::c: the C interface, as a shared library that exports nothing else.
add_library(kukri_c SHARED src/c/blas.cpp)
add_library(kukri::c ALIAS kukri_c)
target_include_directories(kukri_c INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                             $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
target_link_libraries(kukri_c PRIVATE kukri_ops)
target_link_options(kukri_c PRIVATE LINKER:--version-script=${PROJECT_SOURCE_DIR}/src/c/exports.map)
set_target_properties(kukri_c PROPERTIES SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The command line is a library too, so that the Python package's `kukri` runs the same code.
file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.cpp)
list(FILTER cli_sources EXCLUDE REGEX "/main.cpp$")
add_library(kukri_cli STATIC ${cli_sources})
target_include_directories(kukri_cli PUBLIC ${PROJECT_SOURCE_DIR}/cli)
target_compile_definitions(kukri_cli PRIVATE KUKRI_VERSION="${PROJECT_VERSION}")
target_link_libraries(kukri_cli PUBLIC kukri::kukri kukri_ops CLI11::CLI11)
add_executable(kukri cli/main.cpp)
target_link_libraries(kukri PRIVATE kukri_cli)

if(KUKRI_PYTHON)
  add_subdirectory(python)
endif()

if(PROJECT_IS_TOP_LEVEL AND NOT SKBUILD)
  include(cmake/install.cmake)
endif()

if(KUKRI_TESTS)
  enable_testing()
  include(cmake/tests.cmake)
endif()
