spool_layer(codegen SMALL USES serialization SOURCES block.cpp index_range.cpp save.cpp system_names.cpp)
