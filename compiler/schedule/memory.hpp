// Where each storage lives.
#pragma once

#include <map>
#include <set>

#include "device/alignment.hpp"
#include "runtime/buffer_pool.hpp"
#include "schedule/step.hpp"

namespace spool::detail {

/// Offsets in a growing arena. The best-fitting gap is reused, and neighbouring gaps merge.
class Arena {
 public:
  explicit Arena(std::size_t alignment = kAlignment) : alignment_(alignment) {}

  std::size_t claim(std::size_t bytes);
  void release(std::size_t offset, std::size_t bytes);
  std::size_t size() const { return size_; }

 private:
  std::size_t aligned(std::size_t bytes) const { return (bytes + alignment_ - 1) / alignment_ * alignment_; }
  void add_gap(std::size_t offset, std::size_t bytes);
  void remove_gap(std::size_t offset);

  std::size_t alignment_;
  std::map<std::size_t, std::size_t> gaps_;
  std::set<std::pair<std::size_t, std::size_t>> by_size_;
  std::size_t size_ = 0;
};

/// One arena that is aligned for vectors, one that is aligned for a device, or one for each type with no padding.
enum class Arenas : std::uint8_t { shared, on_device, by_type };

struct Location {
  enum class Kind : std::uint8_t { arena, input, output, constant };
  Kind kind = Kind::arena;
  /// An offset in the arena, the position of an input or output, or a constant's value id.
  std::size_t index = 0;
};

struct ByteRange {
  std::size_t offset;
  std::size_t bytes;
  std::size_t arena = 0;
};

struct MemoryPlan {
  /// By storage.
  std::vector<Location> locations;
  /// By step: its scratch, and what is dead once it ends.
  std::vector<std::size_t> scratch;
  std::vector<std::vector<ByteRange>> freed;
  /// By result: whether it could share its memory with the input at the same position.
  std::vector<bool> may_overwrite_input;
  /// By result: the input that a step which can be undone may overwrite with it.
  std::vector<std::optional<std::size_t>> overwritten_inputs;
  /// By arena.
  std::vector<std::size_t> arena_bytes;
};

/// Plans by liveness. The graph's last `updated.size()` outputs overwrite the inputs at those positions. One that
/// cannot safely be computed there stays in the arena, to be copied once everything else has run.
MemoryPlan plan_memory(const Schedule& schedule, std::span<const Step> steps, std::span<const std::size_t> updated,
                       Arenas arenas = Arenas::shared);

}  // namespace spool::detail
