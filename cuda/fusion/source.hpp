// The text of one generated kernel, and its arguments on both sides.
#pragma once

#include "c/unit.hpp"
#include "kernel/fold.hpp"
#include "kernels/kernel.hpp"

namespace spool::detail::cuda {

inline constexpr const char* kFusedKernelName = "spool_fused";

/// A kernel takes the smallest of these that holds its addresses and its codes. The last nearly fills the 32,764 bytes
/// that a launch may have.
inline constexpr std::size_t kArgumentCapacities[] = {8, 64, 320, 2720};

/// KernelSource declares the same struct for the device.
template <std::size_t Capacity>
struct FusedArguments : KernelArguments {
  void* at[Capacity];
  unsigned codes[Capacity];
  /// Whether every address that could be read or written by vectors allows it.
  bool aligned;
};

/// One of a step's buffers.
struct FusedOperand {
  enum class Kind : std::uint8_t { input, output, scratch };

  Kind kind;
  /// The position of an input or output, or a number of bytes.
  std::size_t index;
  /// What its address must be a multiple of for `aligned` to hold.
  std::size_t alignment = 1;
};

struct GeneratedKernel {
  std::string source;
  std::vector<FusedOperand> operands;
  std::vector<unsigned> fault_codes;
  std::size_t capacity;
  std::int64_t blocks, threads;
};

/// An axis as a kernel knows it: a variable, and its bound.
struct NamedAxis {
  std::string index;
  std::int64_t size;
};

/// An array's name, and a position in it that is linear in some indices.
struct Pointer {
  std::string name;
  DType dtype = float32;
  std::string position = "0";

  Pointer plus(const std::string& index, std::int64_t stride) const {
    return stride == 0 ? *this : Pointer{name, dtype, text("{} + {} * {}", position, index, stride)};
  }
  std::string operator*() const { return text("{}[{}]", name, position); }
};

/// The statements of a kernel. They may use whatever source.cpp defines for the device.
class KernelSource : public c99::Code {
 public:
  explicit KernelSource(bool wide_indices);

  /// Adds an argument, and declares a pointer to it.
  Pointer operand(const FusedOperand& operand, const std::string& name, DType dtype, bool written);
  /// Adds a function's statements as a block. `argument` spells each of its arguments. After reporting a fault, a
  /// thread goes on with the statement `leave`.
  void print(const ir::Function& function, const std::function<std::string(const ir::Buffer&)>& argument,
             c99::Frame frame, std::string_view leave);
  /// Defines the function that folds two totals, and gives its name.
  std::string fold_function(Fold fold, DType dtype);

  /// Declares the indices of the position that is `number` in row-major order.
  void declare_indices(const std::string& number, std::span<const NamedAxis> axes);

  /// Throws if there are more operands than a launch can take.
  GeneratedKernel finish(std::int64_t blocks, std::int64_t threads) &&;

 private:
  bool wide_indices_;
  std::vector<FusedOperand> operands_;
  std::vector<unsigned> fault_codes_;
  c99::Unit unit_;
  /// Their definitions, by name.
  std::map<std::string, std::string> fold_functions_;
};

}  // namespace spool::detail::cuda
