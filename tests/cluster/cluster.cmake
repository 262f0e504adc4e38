# Jobs of several processes, all on this machine. "ranks" runs inside a job, and "jobs" starts its own.
set(folder ${CMAKE_CURRENT_LIST_DIR})
get_target_property(mpirun spool_mpi SPOOL_MPIRUN)

if(NOT WIN32) # It imitates mpirun through setenv.
  spool_cluster_library(spool_no_mpi)
  spool_program(test_no_mpi ${folder}/no_mpi.cpp)
  target_link_libraries(test_no_mpi PRIVATE spool_no_mpi)
  add_test(NAME cluster.no_mpi COMMAND test_no_mpi)
endif()

if(mpirun AND TARGET spool_cli)
  set(launch ${mpirun} --allow-run-as-root --oversubscribe --bind-to none --host localhost
             --mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo)
  list(JOIN launch " " launch_line)
  spool_program(test_cluster ${folder}/cluster.cpp)
  add_dependencies(test_cluster spool_cli)
  target_link_libraries(test_cluster PRIVATE spool_test_main spool::mpi)
  target_compile_definitions(test_cluster PRIVATE SPOOL_PROGRAM="$<TARGET_FILE:spool_cli>" SPOOL_MPIRUN="${launch_line}")
  add_test(NAME cluster.ranks COMMAND ${launch} -n 3 $<TARGET_FILE:test_cluster> --test-suite=ranks)
  add_test(NAME cluster.jobs COMMAND test_cluster --test-suite=jobs)
  spool_program(test_own_mpi ${folder}/own_mpi.cpp)
  target_compile_definitions(test_own_mpi PRIVATE OMPI_SKIP_MPICXX MPICH_SKIP_MPICXX)
  find_package(MPI QUIET COMPONENTS CXX)
  target_link_libraries(test_own_mpi PRIVATE spool::mpi MPI::MPI_CXX)
  add_test(NAME cluster.own_mpi COMMAND ${launch} -n 2 $<TARGET_FILE:test_own_mpi>)
  set_tests_properties(cluster.own_mpi cluster.ranks cluster.jobs PROPERTIES TIMEOUT 120 RUN_SERIAL ON)
endif()
