include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(Boost 1.74 CONFIG COMPONENTS context)
include(${CMAKE_CURRENT_LIST_DIR}/kukri-targets.cmake)
