# Copies into the wheel every library that Ferrule needs, but those of the C and C++ runtimes. They keep their names, so
# that a process has one OpenMP even if PyTorch brings one too.
file(GLOB plugins ${BUILD}/lib/ferrule/plugins/*.so)
file(GET_RUNTIME_DEPENDENCIES
  LIBRARIES ${BUILD}/lib/libferrule.so.1
  MODULES ${plugins}
  RESOLVED_DEPENDENCIES_VAR libraries
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
file(MAKE_DIRECTORY $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib)
foreach(library ${libraries})
  get_filename_component(name ${library} NAME)
  file(COPY_FILE ${library} $ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/${name})
endforeach()
