// A program that starts and ends MPI itself. Rank 1 gives up after one sum, and rank 0 must hear of it.
#include <mpi.h>

#include <spool/cluster.hpp>

int main() {
  MPI_Init(nullptr, nullptr);
  const std::shared_ptr<spool::Cluster> cluster = spool::mpi_cluster();
  spool::Tensor count = spool::scalar(1.0);
  cluster->sum({&count, 1});
  bool right = count.item() == 2;
  if (cluster->rank() == 0) {
    try {
      cluster->sum({&count, 1});
      right = false;
    } catch (const spool::Error& error) {
      right = right && std::string_view(error.what()).starts_with("process 1 has stopped");
    }
  }
  MPI_Finalize();
  return right ? 0 : 1;
}
