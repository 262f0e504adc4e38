// A build without MPI runs alone, and refuses to be one of several processes that would each do all the work.
#include <cstdlib>
#include <spool/cluster.hpp>

int main() {
  if (spool::mpi_cluster()) return 1;
  setenv("OMPI_COMM_WORLD_SIZE", "2", 1);
  try {
    spool::mpi_cluster();
    return 1;
  } catch (const spool::Error& error) {
    return std::string_view(error.what()).find("built without MPI") == std::string_view::npos;
  }
}
