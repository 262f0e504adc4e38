#include <algorithm>
#include <array>
#include <cstdlib>
#include <deque>
#include <optional>
#include <spool/cluster.hpp>
#include <sstream>

#include "tensor/elements.hpp"

#ifdef SPOOL_HAS_MPI
#include <mpi.h>
#endif

namespace spool {
namespace {

// detail::fail() is private to libspool, and this is a library of its own.
template <class... Parts>
[[noreturn]] void stop(const Parts&... parts) {
  std::ostringstream message;
  message.imbue(std::locale::classic());
  (message << ... << parts);
  throw Error(message.str());
}

std::optional<long long> number_in(const char* variable) {
  const char* value = std::getenv(variable);
  return value ? std::optional(std::strtoll(value, nullptr, 10)) : std::nullopt;
}

// A batch script and salloc's shell have the job's SLURM_NTASKS too, but are one process. Slurm gives their steps no
// number, or one of its reserved ones.
std::optional<long long> slurm_tasks() {
  constexpr long long kFirstReservedStep = 0xFFFFFFF0;
  const long long step = number_in("SLURM_STEP_ID").value_or(-1);
  if (step >= kFirstReservedStep) return std::nullopt;
  if (const auto tasks = number_in("SLURM_STEP_NUM_TASKS")) return tasks;
  return step >= 0 || number_in("SLURM_PROCID").value_or(0) > 0 ? number_in("SLURM_NTASKS") : std::nullopt;
}

// How many processes a launcher says that it started: Open MPI's, those of MPICH and Intel MPI, or srun. An mpirun
// comes first, because under Slurm its processes inherit the variables of the step that runs its daemons.
std::optional<long long> launched_processes() {
  for (const char* variable : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const auto count = number_in(variable)) return count;
  }
  const std::optional<long long> tasks = slurm_tasks();
  return tasks.value_or(1) > 1 ? tasks : std::nullopt;
}

#ifdef SPOOL_HAS_MPI

// Small tensors travel together, because a message costs more than its bytes. Large ones are cut, which bounds the
// memory, and keeps counts within MPI's int.
constexpr std::size_t kBucketBytes = 4 << 20;

template <class T>
MPI_Datatype mpi_type() {
  if constexpr (std::is_floating_point_v<T>) return sizeof(T) == 4 ? MPI_FLOAT : MPI_DOUBLE;
  return sizeof(T) == 4 ? MPI_INT32_T : MPI_INT64_T;
}

template <Element T>
class Bucket {
 public:
  explicit Bucket(MPI_Comm processes) : processes_(processes) {}

  /// The values hold their sums after the next flush(), or sooner.
  void add(std::span<T> values) {
    constexpr std::size_t kCapacity = kBucketBytes / sizeof(T);
    while (!values.empty()) {
      const std::span<T> piece = values.first(std::min(values.size(), kCapacity - buffer_.size()));
      buffer_.insert(buffer_.end(), piece.begin(), piece.end());
      pieces_.push_back(piece);
      values = values.subspan(piece.size());
      if (buffer_.size() == kCapacity) flush();
    }
  }

  void flush() {
    if (buffer_.empty()) return;
    MPI_Allreduce(MPI_IN_PLACE, buffer_.data(), static_cast<int>(buffer_.size()), mpi_type<T>(), MPI_SUM, processes_);
    const T* sums = buffer_.data();
    for (const std::span<T> piece : pieces_) {
      std::copy_n(sums, piece.size(), piece.begin());
      sums += piece.size();
    }
    buffer_.clear();
    pieces_.clear();
  }

 private:
  MPI_Comm processes_;
  std::vector<T> buffer_;
  std::vector<std::span<T>> pieces_;
};

// A hash of the types and shapes, from 0 up.
std::int64_t signature_of(std::span<const Tensor> tensors) {
  std::uint64_t hash = 0;
  const auto mix = [&](std::uint64_t value) { hash = (hash ^ (value + 1)) * 0x100000001b3; };
  for (const Tensor& tensor : tensors) {
    if (!tensor.defined() || tensor.dtype() == boolean) stop("Cluster::sum takes tensors of numbers");
    mix(detail::index_of(tensor.dtype()));
    mix(tensor.rank());
    for (const std::int64_t size : tensor.shape()) mix(size);
  }
  return static_cast<std::int64_t>(hash & INT64_MAX);
}

bool is_true(int (*query)(int*)) {
  int answer = 0;
  query(&answer);
  return answer != 0;
}

// MPI ends the whole job if a call fails or a process dies, so no call's result needs checking.
class MpiCluster final : public Cluster {
 public:
  MpiCluster() : owns_mpi_(!is_true(MPI_Initialized)) {
    int granted = 0;
    if (owns_mpi_) MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &granted);
    MPI_Comm_dup(MPI_COMM_WORLD, &processes_);
    MPI_Comm_set_errhandler(processes_, MPI_ERRORS_ARE_FATAL);
    MPI_Comm_rank(processes_, &rank_);
    MPI_Comm_size(processes_, &size_);
    // MPI_Finalize deletes the attributes of MPI_COMM_SELF first, while all of MPI still works. So this process tells
    // the others that it is leaving even if the program finalises MPI itself.
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, leave, &attribute_, nullptr);
    MPI_Comm_set_attr(MPI_COMM_SELF, attribute_, this);
  }
  MpiCluster(const MpiCluster&) = delete;
  MpiCluster& operator=(const MpiCluster&) = delete;

  ~MpiCluster() override {
    if (is_true(MPI_Finalized)) return;
    MPI_Comm_delete_attr(MPI_COMM_SELF, attribute_);
    MPI_Comm_free_keyval(&attribute_);
    if (owns_mpi_) MPI_Finalize();
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(std::span<Tensor> tensors) override {
    const std::int64_t signature = signature_of(tensors);
    const bool agreed = departed_ < 0 && handshake(signature, false);
    if (departed_ >= 0) stop("process ", departed_, " has stopped, so process ", rank_, " cannot go on");
    if (!agreed) stop("the processes sum tensors of different types or shapes: do all have the same model?");
    static_assert(detail::kComputeTypeCount == 5, "sum each type of number, and give it an mpi_type()");
    sum_type<float>(tensors);
    sum_type<double>(tensors);
    sum_type<std::int32_t>(tensors);
    sum_type<std::int64_t>(tensors);
  }

 private:
  static int leave(MPI_Comm, int, void* cluster, void*) {
    auto& self = *static_cast<MpiCluster*>(cluster);
    if (self.departed_ < 0) self.handshake(0, true);
    return MPI_SUCCESS;
  }

  // Every sum starts with this handshake, and a process that exits takes part in one more. The others thus learn that
  // it has failed, instead of waiting for it for ever. Returns whether all the signatures are the same.
  bool handshake(std::int64_t signature, bool leaving) {
    std::array<std::int64_t, 3> largest{signature, -signature, leaving ? rank_ : -1};
    MPI_Allreduce(MPI_IN_PLACE, largest.data(), largest.size(), MPI_INT64_T, MPI_MAX, processes_);
    departed_ = largest[2];
    return largest[0] == -largest[1];
  }

  template <Element T>
  void sum_type(std::span<Tensor> tensors) {
    Bucket<T> bucket(processes_);
    std::deque<Edit<T>> edits;
    std::vector<std::pair<Tensor*, Tensor>> copies;
    for (Tensor& tensor : tensors) {
      if (tensor.dtype() != dtype_of<T>) continue;
      Tensor& dense = tensor.is_contiguous() ? tensor : copies.emplace_back(&tensor, tensor.clone()).second;
      bucket.add(edits.emplace_back(dense));
    }
    bucket.flush();
    edits.clear();
    for (const auto& [tensor, sums] : copies) tensor->copy_from(sums);
  }

  bool owns_mpi_;
  MPI_Comm processes_ = MPI_COMM_NULL;
  int attribute_ = MPI_KEYVAL_INVALID;
  int rank_ = 0;
  int size_ = 1;
  std::int64_t departed_ = -1;
};

#endif

}  // namespace

std::shared_ptr<Cluster> mpi_cluster() {
  const std::optional<long long> launched = launched_processes();
#ifdef SPOOL_HAS_MPI
  if (!launched && !std::getenv("PMIX_RANK") && !is_true(MPI_Initialized)) return nullptr;
  if (is_true(MPI_Finalized)) stop("mpi_cluster() was called after MPI_Finalize");
  // With no process manager to ask, MPI_Init would abort, or make each task a job of its own.
  const auto is_set = [](const char* variable) { return std::getenv(variable) != nullptr; };
  const std::array managers{"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMI_RANK", "PMIX_RANK"};
  if (launched && !is_true(MPI_Initialized) && std::none_of(managers.begin(), managers.end(), is_set)) {
    stop("Slurm started ", *launched,
         " tasks, but gave MPI no way to connect them: use srun --mpi=pmix or mpirun, or srun -n 1 to train alone");
  }
  // MPI can start only once in a process, so this lasts until the process ends.
  static const auto cluster = std::make_shared<MpiCluster>();
  if (launched && *launched != cluster->size()) {
    stop(*launched, " processes were started, but MPI sees ", cluster->size(),
         ": use the mpirun of the MPI that spool was built with, or an srun --mpi that it supports");
  }
  return cluster;
#else
  if (launched.value_or(1) > 1) {
    stop(*launched,
         " processes were started, but spool was built without MPI: install it and build again, or start one");
  }
  return nullptr;
#endif
}

}  // namespace spool
