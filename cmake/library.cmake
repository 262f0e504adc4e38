# Links the layers' objects. `spool` is static or shared as BUILD_SHARED_LIBS says, and spool_shared is always shared.

foreach(fetched spool_zlib spool_asmjit)
  if(TARGET ${fetched})
    target_sources(spool PRIVATE $<TARGET_OBJECTS:${fetched}>)
  endif()
endforeach()
set(spool_private_link ${spool_zlib_link} ${spool_asmjit_link})
if(SPOOL_CUDA)
  list(APPEND spool_private_link -l${CMAKE_DL_LIBS})
endif()
target_link_libraries(spool PUBLIC Threads::Threads PRIVATE ${spool_private_link})
# The public headers include fmt. A copy that was fetched is installed beside them.
if(fmt_folder)
  target_link_libraries(spool PUBLIC $<BUILD_INTERFACE:fmt::fmt-header-only>)
else()
  target_link_libraries(spool PUBLIC fmt::fmt-header-only)
endif()
get_target_property(objects spool SOURCES)

# What a C compiler does not add by itself when it links the static library.
set(spool_runtime_link ${CMAKE_CXX_IMPLICIT_LINK_LIBRARIES})
list(FILTER spool_runtime_link INCLUDE REGEX "^(stdc\\+\\+|c\\+\\+|m)$")
list(TRANSFORM spool_runtime_link PREPEND -l)

# Tests link this to reach private symbols, which a shared library hides.
add_library(spool_internals INTERFACE)
target_link_libraries(spool_internals INTERFACE spool::zlib)

if(BUILD_SHARED_LIBS)
  set(shared spool)
  add_library(spool_shared ALIAS spool)
  target_sources(spool_internals INTERFACE ${objects})
  target_link_libraries(spool_internals INTERFACE ${spool_private_link})
else()
  foreach(library IN LISTS spool_runtime_link)
    target_link_libraries(spool INTERFACE $<$<LINK_LANGUAGE:C>:${library}>)
  endforeach()
  # Most programs use a small part of the library.
  target_link_options(spool INTERFACE ${spool_drop_unused_code})
  set(shared spool_shared)
  add_library(spool_shared SHARED EXCLUDE_FROM_ALL ${objects})
  target_compile_features(spool_shared PUBLIC cxx_std_20)
  target_include_directories(spool_shared INTERFACE $<TARGET_PROPERTY:spool,INTERFACE_INCLUDE_DIRECTORIES>)
  target_link_libraries(spool_shared PUBLIC fmt::fmt-header-only Threads::Threads PRIVATE ${spool_private_link})
  set_target_properties(spool_shared PROPERTIES OUTPUT_NAME spool)
endif()
add_library(spool::shared ALIAS ${shared})
spool_soname(${shared})
target_link_options(${shared} PRIVATE ${spool_drop_unused_code})

set(exports ${CMAKE_CURRENT_LIST_DIR}/exports.map)
if(MINGW)
  # Visibility means nothing to a DLL, so there the script alone decides what is exported.
  target_link_options(${shared} PRIVATE LINKER:--export-all-symbols LINKER:--version-script=${exports})
elseif(CMAKE_EXECUTABLE_FORMAT STREQUAL ELF)
  # Calls within the library stay within it, and skip the procedure linkage table.
  target_link_options(${shared} PRIVATE LINKER:--version-script=${exports} LINKER:-Bsymbolic-functions)
  include(CheckLinkerFlag)
  check_linker_flag(CXX LINKER:--fatal-warnings,-z,pack-relative-relocs SPOOL_PACKS_RELOCATIONS)
  target_link_options(${shared} PRIVATE $<$<BOOL:${SPOOL_PACKS_RELOCATIONS}>:LINKER:-z,pack-relative-relocs>)
  set_property(TARGET ${shared} APPEND PROPERTY LINK_DEPENDS ${exports})
endif()
