# Compiles through ccache, where SPOOL_CCACHE asks for it and it is installed.
if(SPOOL_CCACHE)
  find_program(SPOOL_CCACHE_PROGRAM ccache)
endif()
if(SPOOL_CCACHE AND SPOOL_CCACHE_PROGRAM)
  # Without that sloppiness ccache skips every source that uses a precompiled header. In depend mode a miss does not
  # run the preprocessor a second time, so a first build is no slower.
  foreach(language C CXX)
    set(CMAKE_${language}_COMPILER_LAUNCHER env CCACHE_DEPEND=1 CCACHE_SLOPPINESS=pch_defines,time_macros
                                            ${SPOOL_CCACHE_PROGRAM})
  endforeach()
  # Clang otherwise rejects a cached precompiled header whose sources have been touched.
  add_compile_options("$<$<COMPILE_LANG_AND_ID:CXX,Clang,AppleClang>:SHELL:-Xclang -fno-pch-timestamp>")
endif()
