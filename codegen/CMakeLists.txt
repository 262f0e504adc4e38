spool_layer(codegen USES serialization SMALL_SOURCES block.cpp index_range.cpp save.cpp system_names.cpp)
