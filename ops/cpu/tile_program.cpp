#include "cpu/tile_program.hpp"

#include <atomic>

#include "cpu/dispatch.hpp"
#include "cpu/folds.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

constexpr std::int64_t kTileBytes = 4096;

constexpr std::int64_t kMinPrefetchedBytes = std::int64_t{512} << 10;

std::int64_t divide_up(std::int64_t a, std::int64_t b) { return (a + b - 1) / b; }

}  // namespace

TileProgram::Slot TileProgram::add(const Instruction& instruction) {
  instructions_.push_back(instruction);
  return static_cast<Slot>(instructions_.size() - 1);
}

TileProgram::Slot TileProgram::load(std::size_t input, DType dtype, const Shape& shape, const Shape& strides) {
  strides_.push_back(broadcast_strides(shape, strides, shape_));
  return add({.kind = Kind::load,
              .dtype = dtype,
              .input = static_cast<int>(input),
              .walk = static_cast<int>(strides_.size() - 1)});
}

TileProgram::Slot TileProgram::compute(Loop loop, std::span<const Slot> operands, DType dtype, Fault fault) {
  Instruction instruction{.kind = Kind::compute,
                          .dtype = dtype,
                          .arity = static_cast<std::uint8_t>(operands.size()),
                          .loop = loop,
                          .fault = fault};
  std::copy(operands.begin(), operands.end(), instruction.operands);
  return add(instruction);
}

void TileProgram::reduce(Slot slot, Fold fold, const Shape& kept, std::size_t output) {
  const DType dtype = instructions_[slot].dtype;
  strides_.push_back(broadcast_strides(kept, contiguous_strides(kept), shape_));
  add({.kind = Kind::reduce,
       .dtype = dtype,
       .fold = fold,
       .arity = 1,
       .operands = {slot},
       .output = static_cast<int>(output),
       .walk = static_cast<int>(strides_.size() - 1),
       .totals = product(kept),
       .fold_loop = fold_loop(fold, dtype)});
}

// A tile is a stretch of one long row, or several short rows.
void TileProgram::choose_tiles() {
  merge_axes(shape_, strides_, 2);
  const std::int64_t size = product(shape_);
  if (size == 0) return;
  std::size_t widest = 1;
  for (const Instruction& instruction : instructions_) widest = std::max(widest, size_of(instruction.dtype));
  // A single operation has no intermediate values to keep in the cache, so it can use larger tiles.
  const std::int64_t most = (instructions_.size() <= 3 ? 2 : 1) * kTileBytes / std::max<std::int64_t>(widest, 4);
  const std::int64_t rows = shape_[shape_.size() - 2];
  const std::int64_t columns = shape_.back();
  tile_columns_ = columns <= most * 3 / 2 ? columns : most;
  tile_rows_ = std::clamp<std::int64_t>(most / tile_columns_, 1, rows);
  row_tiles_ = divide_up(rows, tile_rows_);
  column_tiles_ = divide_up(columns, tile_columns_);
  tiles_ = size / (rows * columns) * row_tiles_ * column_tiles_;
  prefetches_ = size * static_cast<std::int64_t>(widest) >= kMinPrefetchedBytes && instructions_.size() > 6;
  tasks_ = task_count(size * std::ssize(instructions_) / 2, tiles_);

  for (Instruction& instruction : instructions_) {
    if (instruction.kind != Kind::load) continue;
    const Shape& strides = strides_[instruction.walk];
    const auto runs_evenly = [&](std::int64_t stride) {
      return strides.back() == stride && (tile_rows_ == 1 || strides[strides.size() - 2] == stride * columns);
    };
    instruction.access = size == 1 || runs_evenly(1) ? Access::direct
                         : runs_evenly(0)            ? Access::repeated
                                                     : Access::copied;
    if (strides.back() == 0 && is_float(instruction.dtype))
      instruction.spread = element_kernels(instruction.dtype).spread;
  }
  for (Instruction& instruction : instructions_) {
    for (int i = 0; i < instruction.arity; ++i) {
      Access& access = instructions_[instruction.operands[i]].access;
      if (instruction.kind == Kind::reduce && access == Access::repeated) access = Access::copied;
    }
  }
}

// Gives each intermediate value a tile of scratch, reusing those of values that are finished with.
void TileProgram::place_tiles() {
  std::size_t widest = 1;
  SmallVector<std::size_t, 8> last_use(instructions_.size());
  for (std::size_t s = 0; s < instructions_.size(); ++s) {
    widest = std::max(widest, size_of(instructions_[s].dtype));
    for (int i = 0; i < instructions_[s].arity; ++i) last_use[instructions_[s].operands[i]] = s;
  }
  const std::size_t tile_bytes = align_up(tile_rows_ * tile_columns_ * widest);
  const auto claim = [&](std::size_t bytes) { return std::exchange(task_bytes_, task_bytes_ + align_up(bytes)); };
  const auto is_temporary = [](const Instruction& instruction) {
    return instruction.kind == Kind::compute && instruction.output < 0;
  };
  SmallVector<std::size_t, 8> spare;
  for (std::size_t s = 0; s < instructions_.size(); ++s) {
    Instruction& instruction = instructions_[s];
    if (instruction.kind == Kind::reduce) {
      instruction.offset = claim(instruction.totals * kTotalBytes);
    } else if (is_temporary(instruction) && !spare.empty()) {
      instruction.offset = spare.back();
      spare.pop_back();
    } else if (is_temporary(instruction) || instruction.access == Access::copied) {
      instruction.offset = claim(tile_bytes);
    }
    for (int i = 0; i < instruction.arity; ++i) {
      const Slot slot = instruction.operands[i];
      if (instructions_[slot].access == Access::repeated) instruction.repeated |= 1U << i;
      if (is_temporary(instructions_[slot]) &&
          std::exchange(last_use[slot], last_use[slot] == s ? 0 : last_use[slot]) == s) {
        spare.push_back(instructions_[slot].offset);
      }
    }
  }
}

// Fuses pairs of instructions that have a joint loop. Only neighbouring computing instructions are fused, so no store
// can come between them and overwrite an operand that is now read later.
void TileProgram::pair_instructions() {
  std::uint16_t uses[kMaxSlots] = {};
  for (const Instruction& instruction : instructions_) {
    for (int i = 0; i < instruction.arity; ++i) ++uses[instruction.operands[i]];
  }
  Slot moved_to[kMaxSlots];
  std::size_t count = 0;
  // The last computing instruction, if one other instruction is all that needs it.
  int open = -1;
  for (std::size_t s = 0; s < instructions_.size(); ++s) {
    Instruction instruction = instructions_[s];
    for (int i = 0; i < instruction.arity; ++i) instruction.operands[i] = moved_to[instruction.operands[i]];
    if (open >= 0 && instruction.kind == Kind::compute && absorb(instruction, static_cast<Slot>(open))) {
      // The absorbed instruction is removed. Only loads lie between it and this one, so only their slots shift.
      std::move(instructions_.begin() + open + 1, instructions_.begin() + count--, instructions_.begin() + open);
      const auto close_gap = [&](Slot& slot) { slot -= slot > open ? 1 : 0; };
      std::for_each_n(moved_to, s, close_gap);
      std::for_each_n(instruction.operands, instruction.arity, close_gap);
    }
    if (instruction.kind != Kind::load)
      open = instruction.kind == Kind::compute && instruction.output < 0 && uses[s] == 1 ? static_cast<int>(count) : -1;
    moved_to[s] = static_cast<Slot>(count);
    instructions_[count++] = instruction;
  }
  instructions_.resize(count);
}

bool TileProgram::absorb(Instruction& instruction, Slot operand) const {
  if (!is_float(instruction.dtype)) return false;
  const Instruction& first = instructions_[operand];
  for (const LoopPair& pair : element_kernels(instruction.dtype).pairs) {
    if (pair.first != first.loop || pair.second != instruction.loop) continue;
    if (instruction.operands[0] != operand && !(pair.commutes && instruction.operands[1] == operand)) return false;
    instruction.operands[2] = instruction.operands[instruction.operands[0] == operand ? 1 : 0];
    std::copy_n(first.operands, 2, instruction.operands);
    instruction.arity = 3;
    instruction.loop = pair.both;
    return true;
  }
  return false;
}

// A program that is one tile, and copies and reduces nothing. The body of a loop is often this small, and then
// walking over tiles would cost more than its arithmetic.
class TileProgram::SingleTile {
 public:
  explicit SingleTile(const TileProgram& program) : count_(program.tile_rows_ * program.tile_columns_) {
    for (const Instruction& instruction : program.instructions_) inputs_ = std::max(inputs_, instruction.input + 1);
    Slot places[kMaxSlots] = {};
    for (std::size_t s = 0; s < program.instructions_.size(); ++s) {
      const Instruction& instruction = program.instructions_[s];
      places[s] = static_cast<Slot>(instruction.kind == Kind::load ? instruction.input : inputs_ + std::ssize(calls_));
      if (instruction.kind == Kind::load) continue;
      LoopCall call{instruction.loop,
                    {},
                    instruction.repeated,
                    instruction.output,
                    static_cast<std::uint32_t>(instruction.offset)};
      for (int i = 0; i < instruction.arity; ++i) call.operands[i] = places[instruction.operands[i]];
      calls_.push_back(call);
      faults_.push_back(instruction.fault);
    }
  }

  Fault operator()(const Buffers& buffers) const {
    // The inputs, and then each call's result.
    void* tiles[kMaxSlots];
    void** next = tiles;
    // The addresses are loaded one at a time. The caller has just stored them, and a vector load would stall until
    // those stores finish.
    for (int i = 0; i < inputs_; ++i) *next++ = static_cast<void* const volatile*>(buffers.inputs)[i];
    for (const LoopCall& call : calls_) {
      const void* operands[] = {tiles[call.operands[0]], tiles[call.operands[1]], tiles[call.operands[2]],
                                tiles[call.operands[3]]};
      *next = call.output < 0 ? buffers.scratch + call.offset : buffers.outputs[call.output];
      if (!call.loop(operands, *next++, count_, call.repeated)) return faults_[&call - calls_.data()];
    }
    return {};
  }

 private:
  struct LoopCall {
    Loop loop;
    Slot operands[4];
    unsigned repeated;
    int output;
    std::uint32_t offset;
  };
  static_assert(sizeof(LoopCall::operands) == sizeof(Instruction::operands));

  std::int64_t count_;
  int inputs_ = 0;
  SmallVector<LoopCall, 4> calls_;
  SmallVector<Fault, 1> faults_;
};

Kernel TileProgram::finish() && {
  if (instructions_.size() > 3) pair_instructions();
  choose_tiles();
  place_tiles();
  const std::size_t scratch = task_bytes_ * tasks_;
  const auto is_plain = [](const Instruction& instruction) {
    return instruction.kind != Kind::reduce && instruction.access != Access::copied;
  };
  if (tiles_ == 1 && std::all_of(instructions_.begin(), instructions_.end(), is_plain))
    return {SingleTile(*this), scratch};
  return {[program = std::move(*this)](const Buffers& buffers) { return program.run(buffers); }, scratch};
}

inline std::int64_t TileProgram::offset_in(const Shape& strides, const Tile& tile) const {
  const std::size_t row_axis = shape_.size() - 2;
  return offset_at(tile.outer, shape_, strides, row_axis) + tile.row * strides[row_axis] + tile.column * strides.back();
}

// An instruction reads only its own operands, which would leave memory idle for the other streams. So after each
// instruction, this prefetches part of every stream's next tile.
class TileProgram::Prefetcher {
 public:
  Prefetcher(const TileProgram& program, const Buffers& buffers) {
    if (!program.prefetches_) return;
    size_ = product(program.shape_);
    std::int64_t computes = 0;
    for (const Instruction& instruction : program.instructions_) {
      computes += instruction.kind == Kind::compute ? 1 : 0;
      const bool loads =
          instruction.kind == Kind::load && is_contiguous(program.shape_, program.strides_[instruction.walk]);
      if (count_ == kMaxStreams || !(loads || (instruction.kind == Kind::compute && instruction.output >= 0))) continue;
      const void* start = loads ? buffers.inputs[instruction.input] : buffers.outputs[instruction.output];
      streams_[count_++] = {static_cast<const std::byte*>(start),
                            static_cast<std::int64_t>(size_of(instruction.dtype))};
    }
    part_ = divide_up(program.tile_rows_ * program.tile_columns_, std::max<std::int64_t>(computes, 1));
  }

  void start_at(std::int64_t position) { next_ = position; }

  void advance() {
    const std::int64_t end = std::min(next_ + part_, size_);
    for (const Stream& stream : std::span(streams_, count_)) {
      for (std::int64_t byte = next_ * stream.width; byte < end * stream.width; byte += kAlignment)
        SPOOL_PREFETCH(stream.start + byte);
    }
    next_ = end;
  }

 private:
  static constexpr std::size_t kMaxStreams = 12;
  struct Stream {
    const std::byte* start;
    std::int64_t width;
  };

  Stream streams_[kMaxStreams];
  std::size_t count_ = 0;
  std::int64_t size_ = 0, part_ = 0, next_ = 0;
};

Fault TileProgram::run(const Buffers& buffers) const {
  std::atomic<const Instruction*> failed = nullptr;
  parallel_for(tasks_, [&](int task) {
    if (const Instruction* instruction = run_task(buffers, task)) failed = instruction;
  });
  if (const Instruction* instruction = failed.load(std::memory_order_relaxed)) return instruction->fault;
  for (const Instruction& instruction : instructions_) {
    if (instruction.kind == Kind::reduce) write_totals(instruction, buffers);
  }
  return {};
}

const TileProgram::Instruction* TileProgram::run_task(const Buffers& buffers, int task) const {
  std::byte* scratch = buffers.scratch + task * task_bytes_;
  const void* tiles[kMaxSlots];
  // What each copied load last read in full: a broadcast row is copied once, not for every tile.
  const void* copied_from[kMaxSlots];
  for (std::size_t s = 0; s < instructions_.size(); ++s) {
    const Instruction& instruction = instructions_[s];
    copied_from[s] = nullptr;
    if (instruction.kind == Kind::reduce)
      clear_totals(instruction.fold, instruction.dtype, scratch + instruction.offset, instruction.totals);
  }
  const Share mine = share(tiles_, tasks_, task);
  if (mine.begin == mine.end) return nullptr;

  const std::size_t row_axis = shape_.size() - 2;
  const std::int64_t rows = shape_[row_axis];
  const std::int64_t columns = shape_.back();
  Prefetcher prefetcher(*this, buffers);
  Tile tile{};
  if (mine.begin > 0) {
    tile = {mine.begin / column_tiles_ / row_tiles_, mine.begin / column_tiles_ % row_tiles_ * tile_rows_,
            mine.begin % column_tiles_ * tile_columns_};
  }
  for (std::int64_t index = mine.begin; index < mine.end; ++index) {
    tile.rows = std::min(tile_rows_, rows - tile.row);
    tile.columns = std::min(tile_columns_, columns - tile.column);
    const std::int64_t position = (tile.outer * rows + tile.row) * columns + tile.column;
    prefetcher.start_at(position + tile.rows * tile.columns);
    for (std::size_t s = 0; s < instructions_.size(); ++s) {
      const Instruction& instruction = instructions_[s];
      const auto width = static_cast<std::int64_t>(size_of(instruction.dtype));
      if (instruction.kind == Kind::compute) {
        const void* operands[1 + kMaxPointwiseInputs];
        for (int i = 0; i < instruction.arity; ++i) operands[i] = tiles[instruction.operands[i]];
        void* target = instruction.output < 0 ? scratch + instruction.offset
                                              : buffers.out<std::byte>(instruction.output) + position * width;
        if (!instruction.loop(operands, target, tile.rows * tile.columns, instruction.repeated)) return &instruction;
        tiles[s] = target;
        prefetcher.advance();
        continue;
      }
      const Shape& strides = strides_[instruction.walk];
      const std::int64_t offset = offset_in(strides, tile);
      if (instruction.kind == Kind::reduce) {
        instruction.fold_loop(tiles[instruction.operands[0]], tile.rows, tile.columns,
                              scratch + instruction.offset + offset * kTotalBytes, strides[row_axis], strides.back());
        continue;
      }
      const void* source = buffers.in<std::byte>(instruction.input) + offset * width;
      tiles[s] = instruction.access == Access::copied ? scratch + instruction.offset : source;
      if (instruction.access != Access::copied || source == copied_from[s]) continue;
      if (instruction.spread) {
        instruction.spread(source, strides[row_axis], tile.rows, tile.columns, scratch + instruction.offset);
      } else {
        copy_block(width, tile.rows, tile.columns, source, strides[row_axis], strides.back(),
                   scratch + instruction.offset, tile.columns, 1);
      }
      copied_from[s] = tile.rows == tile_rows_ && tile.columns == tile_columns_ ? source : nullptr;
    }
    if ((tile.column += tile_columns_) < columns) continue;
    tile.column = 0;
    if ((tile.row += tile_rows_) < rows) continue;
    tile.row = 0;
    ++tile.outer;
  }
  return nullptr;
}

void TileProgram::write_totals(const Instruction& instruction, const Buffers& buffers) const {
  std::byte* totals = buffers.scratch + instruction.offset;
  const FoldLoop merge = tasks_ > 1 ? fold_loop(instruction.fold, total_type(instruction.dtype)) : nullptr;
  for (int task = 1; task < tasks_; ++task) merge(totals + task * task_bytes_, 1, instruction.totals, totals, 0, 1);
  narrow_totals(instruction.dtype, totals, buffers.outputs[instruction.output], instruction.totals);
}

}  // namespace spool::detail
