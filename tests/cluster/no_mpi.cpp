// A build without MPI runs alone, and refuses to be one of several processes that would each do all the work.
#include <cstdlib>
#include <spool/cluster.hpp>

namespace {

bool refuses_with(const char* variable, const char* value) {
  setenv(variable, value, 1);
  bool refused = false;
  try {
    spool::mpi_cluster();
  } catch (const spool::Error& error) {
    refused = std::string_view(error.what()).find("built without MPI") != std::string_view::npos;
  }
  unsetenv(variable);
  return refused;
}

}  // namespace

int main() {
  // As in a batch script of Slurm's, which is one process until it calls srun.
  setenv("SLURM_NTASKS", "4", 1);
  setenv("SLURM_PROCID", "0", 1);
  if (spool::mpi_cluster()) return 1;
  const bool right = refuses_with("OMPI_COMM_WORLD_SIZE", "2") && refuses_with("SLURM_STEP_NUM_TASKS", "2") &&
                     refuses_with("SLURM_STEP_ID", "0") && !refuses_with("SLURM_STEP_NUM_TASKS", "1") &&
                     !refuses_with("SLURM_STEP_ID", "4294967290");
  return right ? 0 : 1;
}
