# What is built on the transforms: gradient checks, sparse derivatives and solvers.
target_sources(spool_autodiff PRIVATE
  extend/check_gradients.cpp
  jacobian/colouring.cpp
  jacobian/index_sets.cpp
  jacobian/sparse.cpp
  jacobian/sparsity.cpp
  solve/implicit.cpp
  solve/ode.cpp)
