# Runs at install time, with `linker`, `library` and `patchelf` set.
set(root ${CMAKE_INSTALL_PREFIX})

# The system's C and C++ runtimes stay the system's: a process can hold only one of each.
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${linker} LIBRARIES ${library}
     RESOLVED_DEPENDENCIES_VAR needed CONFLICTING_DEPENDENCIES_PREFIX twice
     PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread)\\.so"
     POST_EXCLUDE_REGEXES "^(/usr)?/lib[^/]*(/[^/]*-gnu)?/lib(stdc\\+\\+|gcc_s)\\.so")
# Links give one library several paths.
foreach(name IN LISTS twice_FILENAMES)
  list(GET twice_${name} 0 first)
  list(APPEND needed ${first})
endforeach()

# Only dpkg says where a file's licence is. It may know the file with or without /usr.
function(bundle_licence real name)
  string(REGEX REPLACE "^/usr" "" short ${real})
  execute_process(COMMAND dpkg-query --search ${real} ${short} OUTPUT_VARIABLE owner ERROR_QUIET)
  string(REGEX MATCH "^[^:,]*" package "${owner}")
  if(package AND EXISTS /usr/share/doc/${package}/copyright)
    file(MAKE_DIRECTORY ${root}/licenses)
    file(COPY_FILE /usr/share/doc/${package}/copyright ${root}/licenses/${name}.txt)
  else()
    message(WARNING "Found no licence for ${real}: add it before you distribute this wheel")
  endif()
endfunction()

# A wheel cannot hold links, so each file gets the name by which it is asked for.
function(bundle from to search_path)
  file(REAL_PATH ${from} real)
  get_filename_component(folder ${to} DIRECTORY)
  file(MAKE_DIRECTORY ${folder})
  file(COPY_FILE ${real} ${to})
  execute_process(COMMAND ${patchelf} --set-rpath ${search_path} ${to} COMMAND_ERROR_IS_FATAL ANY)
  get_filename_component(name ${to} NAME)
  bundle_licence(${real} ${name})
endfunction()

bundle(${linker} ${root}/libexec/attn/ld.lld "$ORIGIN/../../lib")
foreach(path IN LISTS needed)
  get_filename_component(name ${path} NAME)
  bundle(${path} ${root}/lib/${name} "$ORIGIN")
endforeach()
