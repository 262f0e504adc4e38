spool_layer(training USES serialization SOURCES
  clipping.cpp
  graph_values.cpp
  layers/attention.cpp
  layers/basic.cpp
  layers/initializers.cpp
  layers/losses.cpp
  layers/module.cpp
  layers/recurrent.cpp
  optimizers.cpp
  progress.cpp
  rows/flatten.cpp
  rows/flow.cpp
  rows/layout.cpp
  rows/loss_form.cpp
  rows/sharing.cpp
  schedules.cpp
  solvers/dense.cpp
  solvers/flat_function.cpp
  solvers/lbfgs.cpp
  solvers/least_squares.cpp
  solvers/levenberg_marquardt.cpp
  solvers/on_vectors.cpp
  solvers/quantiles.cpp
  trainer/batch_function.cpp
  trainer/checkpoint.cpp
  trainer/dataset.cpp
  trainer/objective.cpp
  trainer/placement.cpp
  trainer/stages.cpp
  trainer/stepper.cpp
  trainer/structure.cpp
  trainer/team.cpp
  trainer/trainer.cpp)
target_link_libraries(spool_training PRIVATE Eigen3::Eigen)
spool_eigen_sources(solvers/dense.cpp)

include(cluster/mpi.cmake)
