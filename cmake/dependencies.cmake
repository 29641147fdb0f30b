# Each dependency is the system's if it has one, and a pinned download if not. All are header-only or
# static, so that programs and the Python module need nothing but the C++ runtime where they run.
include(FetchContent)

function(kukri_fetch name repository tag)
  FetchContent_Declare(${name} GIT_REPOSITORY https://github.com/${repository}.git GIT_TAG ${tag}
                       GIT_SHALLOW ON SYSTEM ${ARGN})
  FetchContent_MakeAvailable(${name})
  set(${name}_SOURCE_DIR ${${name}_SOURCE_DIR} PARENT_SCOPE)
endfunction()

find_package(Threads REQUIRED)

find_package(fmt 9 QUIET)
if(NOT fmt_FOUND)
  kukri_fetch(fmt fmtlib/fmt 10.2.1)
endif()
# src/base/fmt_library.cpp compiles the rest of version 9. What it would have to list differs in later ones.
add_library(kukri_fmt INTERFACE)
if(fmt_FOUND AND fmt_VERSION VERSION_LESS 10)
  target_include_directories(kukri_fmt SYSTEM INTERFACE
                             $<TARGET_PROPERTY:fmt::fmt-header-only,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  target_link_libraries(kukri_fmt INTERFACE fmt::fmt-header-only)
endif()

find_package(CLI11 2.1 QUIET)
if(NOT CLI11_FOUND)
  kukri_fetch(cli11 CLIUtils/CLI11 v2.4.2)
endif()

find_package(nlohmann_json 3.10 QUIET)
if(NOT nlohmann_json_FOUND)
  kukri_fetch(json nlohmann/json v3.11.3)
endif()

find_path(XXHASH_INCLUDE_DIR xxhash.h)
if(NOT XXHASH_INCLUDE_DIR)
  kukri_fetch(xxhash Cyan4973/xxHash v0.8.2)
  set(XXHASH_INCLUDE_DIR ${xxhash_SOURCE_DIR})
endif()

# Optional, for ranges in a profiler. A CUDA toolkit has NVTX's headers, and so has NVIDIA's wheel of them.
set(prefixes ${CMAKE_PREFIX_PATH} ${KUKRI_NVRTC_PREFIX}/lib/python3*/site-packages)
list(TRANSFORM prefixes APPEND /nvidia/*/include)
file(GLOB wheel_includes ${prefixes})
find_path(NVTX_INCLUDE_DIR nvtx3/nvToolsExt.h HINTS ${wheel_includes} ENV CUDA_HOME /usr/local/cuda
          PATH_SUFFIXES include)

set(Boost_USE_STATIC_LIBS ON)
find_package(Boost 1.74 CONFIG QUIET COMPONENTS context)
if(NOT Boost_FOUND)
  set(BOOST_INCLUDE_LIBRARIES context)
  kukri_fetch(boost boostorg/boost boost-1.85.0)
endif()

if(KUKRI_TESTS)
  find_package(GTest 1.11 CONFIG QUIET)
  if(NOT TARGET GTest::gmock_main)
    set(INSTALL_GTEST OFF)
    kukri_fetch(googletest google/googletest v1.14.0)
  endif()
endif()
