# `cmake --install` gives the program, the headers, and the targets kukri::kukri, c and toolkit for find_package.
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/kukri)
set_target_properties(kukri_library PROPERTIES EXPORT_NAME kukri)
set_target_properties(kukri_c PROPERTIES EXPORT_NAME c)
set_target_properties(kukri_toolkit PROPERTIES EXPORT_NAME toolkit)

install(TARGETS kukri)
install(DIRECTORY include/kukri TYPE INCLUDE)
install(TARGETS kukri_library kukri_c kukri_toolkit ${kukri_layers} EXPORT kukri-targets)
install(EXPORT kukri-targets NAMESPACE kukri:: DESTINATION ${package_folder})
write_basic_package_version_file(kukri-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/kukri-config.cmake ${PROJECT_BINARY_DIR}/kukri-config-version.cmake
        DESTINATION ${package_folder})
