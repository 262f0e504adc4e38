// Pointwise loops and reductions over one shape, run a tile at a time so that intermediate values stay in the
// first-level cache. A single broadcasting operator is a program of one instruction; the compiler builds longer ones.
#pragma once

#include <span>

#include "cpu/kernel_table.hpp"
#include "kernel/kernel.hpp"
#include "tensor/layout.hpp"

namespace spool::detail {

class TileProgram {
 public:
  /// A value of the program's shape.
  using Slot = std::uint8_t;
  static constexpr std::size_t kMaxSlots = 255;

  explicit TileProgram(Shape shape) : shape_(std::move(shape)) {}

  /// Reads Buffers::inputs[input], broadcast to the program's shape.
  Slot load(std::size_t input, DType dtype, const Shape& shape, const Shape& strides);
  /// `fault` is reported if the loop fails.
  Slot compute(Loop loop, std::span<const Slot> operands, DType dtype, Fault fault = {});
  /// Makes a computed value go straight to Buffers::outputs[output], which is contiguous.
  void store(Slot slot, std::size_t output) { instructions_[slot].output = static_cast<int>(output); }
  /// Folds a value into an output whose shape, `kept`, has size 1 on the axes to reduce.
  void reduce(Slot slot, Fold fold, const Shape& kept, std::size_t output);

  Kernel finish() &&;

 private:
  enum class Kind : std::uint8_t { load, compute, reduce };
  /// How a load gets at a tile.
  enum class Access : std::uint8_t { direct, repeated, copied };

  struct Instruction {
    Kind kind;
    DType dtype;
    Access access = Access::direct;
    Fold fold = Fold::sum;
    std::uint8_t arity = 0;
    Slot operands[1 + kMaxPointwiseInputs] = {};
    unsigned repeated = 0;
    int input = -1;
    int output = -1;
    /// The index in `strides_`, for a load or a reduction.
    int walk = -1;
    /// Where in a task's scratch its tile or its totals are.
    std::size_t offset = 0;
    std::int64_t totals = 0;
    Loop loop = nullptr;
    FoldLoop fold_loop = nullptr;
    /// For a copied load of floats that has one element for each row.
    SpreadLoop spread = nullptr;
    Fault fault;
  };

  struct Tile {
    std::int64_t outer, row, column, rows, columns;
  };

  Slot add(const Instruction& instruction);
  void pair_instructions();
  /// Makes `instruction` do the work of one of its operands too, if there is a loop for the pair.
  bool absorb(Instruction& instruction, Slot operand) const;
  void choose_tiles();
  void place_tiles();
  std::int64_t offset_in(const Shape& strides, const Tile& tile) const;
  class Prefetcher;
  class SingleTile;
  Fault run(const Buffers& buffers) const;
  const Instruction* run_task(const Buffers& buffers, int task) const;
  void write_totals(const Instruction& instruction, const Buffers& buffers) const;

  Shape shape_;
  SmallVector<Instruction, 4> instructions_;
  SmallVector<Shape, 3> strides_;
  std::int64_t tile_rows_ = 1;
  std::int64_t tile_columns_ = 1;
  std::int64_t row_tiles_ = 0;
  std::int64_t column_tiles_ = 0;
  std::int64_t tiles_ = 0;
  int tasks_ = 1;
  /// Whether the data is too large for the caches, and there are enough instructions to hide fetching it behind.
  bool prefetches_ = false;
  std::size_t task_bytes_ = 0;
};

}  // namespace spool::detail
