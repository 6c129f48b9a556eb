# The install rules, and the .deb and tarball.

set(tools lane-opt lane-compile lane-run lane-launch lane-lsp-server LanePlugin)
set_target_properties(${tools} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
set(libraries Target Dialect Plan Support Analysis Collectives Conversion Tiles Math Stock
    Instrumentation Backend Launch Offload Pipelines Simulator Program Runtime CAPI)
list(TRANSFORM libraries PREPEND Lanewise)
install(TARGETS ${tools} ${libraries} LanewiseCuda LanewiseHip
        EXPORT LanewiseTargets
        RUNTIME DESTINATION bin LIBRARY DESTINATION lib ARCHIVE DESTINATION lib
        INCLUDES DESTINATION include)
install(DIRECTORY include/ ${PROJECT_BINARY_DIR}/include/ DESTINATION include
        FILES_MATCHING REGEX "\\.(h|h\\.inc|def|td)$" PATTERN CMakeFiles EXCLUDE)
install(DIRECTORY ${PROJECT_BINARY_DIR}/python/mlir DESTINATION lib/python3/dist-packages
        PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples DESTINATION share/lanewise PATTERN __pycache__ EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION share/doc/lanewise)
install(DIRECTORY docs DESTINATION share/doc/lanewise FILES_MATCHING REGEX "\\.(md|svg)$"
        PATTERN __pycache__ EXCLUDE)

include(CMakePackageConfigHelpers)
configure_file(cmake/LanewiseConfig.cmake.in package/LanewiseConfig.cmake @ONLY)
write_basic_package_version_file(package/LanewiseConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(EXPORT LanewiseTargets NAMESPACE Lanewise:: DESTINATION lib/cmake/Lanewise)
install(DIRECTORY ${PROJECT_BINARY_DIR}/package/ DESTINATION lib/cmake/Lanewise)
install(FILES cmake/LanewiseMLIR.cmake DESTINATION lib/cmake/Lanewise)

if(lanewise_is_top_level)
  set(CPACK_GENERATOR DEB TGZ)
  set(CPACK_PACKAGE_NAME lanewise)
  set(CPACK_PACKAGE_VENDOR Lanewise)
  set(CPACK_PACKAGE_CONTACT "The Lanewise project")
  set(CPACK_PACKAGE_DESCRIPTION_SUMMARY
      "MLIR dialect for cross-lane and tile operations on NVIDIA and AMD GPUs")
  set(CPACK_PACKAGE_DESCRIPTION
      "A compiler, a simulator, an mlir-opt plugin, and libraries for C++, C and Python.")
  set(CPACK_STRIP_FILES ON)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
  # dpkg-shlibdeps misses libLLVM, which it finds through a link that llvm-22-dev owns.
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libllvm22, lld-22, mlir-22-tools")
  set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "g++, libmlir-22-dev, llvm-22-dev")
  include(CPack)
endif()
