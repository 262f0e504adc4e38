foreach(source dense flat_function graph_value lbfgs least_squares levenberg_marquardt quantiles)
  target_sources(spool_training PRIVATE ${CMAKE_CURRENT_LIST_DIR}/${source}.cpp)
endforeach()
target_link_libraries(spool_training PRIVATE Eigen3::Eigen)
