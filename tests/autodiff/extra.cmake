spool_compile_alone(autodiff/eigen.cpp)
