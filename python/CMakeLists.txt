# Builds kukri._core, and leaves an importable package in this folder of the build tree.
find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/kukri)

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
nanobind_add_module(kukri_python NOMINSIZE NB_SUPPRESS_WARNINGS ${sources})
set_target_properties(kukri_python PROPERTIES OUTPUT_NAME _core LIBRARY_OUTPUT_DIRECTORY ${package})
target_compile_definitions(kukri_python PRIVATE KUKRI_VERSION="${PROJECT_VERSION}")
target_link_libraries(kukri_python PRIVATE kukri_cli)
# The module exports its entry point alone, so its fmt and Boost never meet another library's.
target_link_options(kukri_python PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS kukri_python LIBRARY DESTINATION kukri COMPONENT python)

file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/kukri kukri/*.py kukri/*.pyi kukri/py.typed)
foreach(file IN LISTS files)
  configure_file(kukri/${file} ${package}/${file} COPYONLY)
endforeach()
