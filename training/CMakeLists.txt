spool_layer(training USES serialization SOURCES optimizers.cpp)
