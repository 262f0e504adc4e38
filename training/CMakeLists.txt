spool_layer(training USES serialization SOURCES optimizers.cpp)
include(layers/layers.cmake)
