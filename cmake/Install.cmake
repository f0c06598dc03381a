# The wheel takes the component `wheel`. A plain `cmake --install` gives the command, and the sdk for find_package.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

install(TARGETS plugsmith plugsmith_driver DESTINATION plugsmith/native COMPONENT wheel EXCLUDE_FROM_ALL)

set(package_folder ${CMAKE_INSTALL_DATADIR}/cmake/plugsmith)
configure_package_config_file(cmake/plugsmith-config.cmake.in package/plugsmith-config.cmake
                              INSTALL_DESTINATION ${package_folder} PATH_VARS CMAKE_INSTALL_INCLUDEDIR)
write_basic_package_version_file(package/plugsmith-config-version.cmake COMPATIBILITY SameMajorVersion ARCH_INDEPENDENT)

install(TARGETS plugsmith)
install(DIRECTORY sdk/plugsmith TYPE INCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION ${package_folder})
install(FILES LICENSE NOTICE TYPE DOC)
