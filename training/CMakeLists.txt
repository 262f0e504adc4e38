spool_layer(training USES autodiff SOURCES optimizers.cpp)
