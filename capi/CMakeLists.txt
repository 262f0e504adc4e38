spool_layer(capi SMALL_SOURCES
  boundary.cpp
  graphs.cpp
  library.cpp
  options.cpp
  plans.cpp
  ports.cpp
  tensors.cpp
  training.cpp)

# It stands on no layer, and so sees only the public headers, as any program does.
target_include_directories(spool_capi PRIVATE $<TARGET_PROPERTY:spool,INTERFACE_INCLUDE_DIRECTORIES>)
target_link_libraries(spool_capi PRIVATE fmt::fmt-header-only)
target_compile_definitions(spool_capi PRIVATE SPOOL_RELEASE="${spool_VERSION}")
set_target_properties(spool_capi PROPERTIES UNITY_BUILD_BATCH_SIZE 0)
