// Processes that train one model together. docs/many-machines.md shows how to start them.
#pragma once

#include <memory>
#include <span>
#include <spool/tensor.hpp>

SPOOL_API_BEGIN
namespace spool {

/// A group of processes that run the same program. Derive from it to use a transport other than MPI.
class Cluster {
 public:
  virtual ~Cluster() = default;

  /// This process's number, from 0 to size() - 1.
  virtual int rank() const = 0;
  /// The number of processes.
  virtual int size() const = 0;
  /// Overwrites each tensor's elements with their sum over all processes. Every process must make the same calls,
  /// with the same numeric types and shapes.
  virtual void sum(std::span<Tensor> tensors) = 0;
};

/// The processes that mpirun or srun started, or null if neither started this one. It throws if they started several
/// that MPI cannot connect, as in a build without MPI. A program that calls it links spool::mpi.
std::shared_ptr<Cluster> mpi_cluster();

}  // namespace spool
SPOOL_API_END
