# Copies the shared libraries that `programs` need into `folder`, each under the
# name that it is asked for by. A wheel holds no links.

file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${programs}
  RESOLVED_DEPENDENCIES_VAR libraries CONFLICTING_DEPENDENCIES_PREFIX twice
  PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|gcc_s|stdc\\+\\+)\\.so")
foreach(name ${twice_FILENAMES})
  list(GET twice_${name} 0 first)
  list(APPEND libraries ${first})
endforeach()
file(MAKE_DIRECTORY ${folder})
foreach(library ${libraries})
  get_filename_component(name ${library} NAME)
  file(REAL_PATH ${library} real)
  file(COPY_FILE ${real} ${folder}/${name})
endforeach()
