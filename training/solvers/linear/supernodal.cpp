// A left-looking supernodal Cholesky factorisation of JᵀJ + diag(d) = Uᵀ·U.
//
// Each panel of U is the sum of SᵀS over the groups S of J that reach its rows, less the same over the earlier panels
// that do. So one kernel both assembles and eliminates, and JᵀJ is never stored.
#include "cpu/dispatch.hpp"
#include "solvers/linear/ordering.hpp"

namespace spool::detail {
namespace {

class SupernodalEquations final : public NormalEquations {
 public:
  /// `order` lists the blocks, and the other arguments are as for find_supernodes().
  SupernodalEquations(const JacobianLayout& layout, const GroupList& groups, const std::vector<std::int32_t>& order,
                      const std::vector<std::int32_t>& position, std::vector<std::int32_t> sizes,
                      const Supernodes& nodes)
      : sizes_(std::move(sizes)), places_(order.size()), group_count_(groups.size()) {
    for (const std::int32_t g : groups) {
      std::int32_t column = 0;
      for (const std::int32_t block : layout.blocks_of[g]) {
        parts_.items.push_back({position[block], column});
        column += layout.block_size(block);
      }
      std::sort(parts_.items.begin() + static_cast<std::ptrdiff_t>(parts_.starts.back()), parts_.items.end(),
                [](const Part& a, const Part& b) { return a.block < b.block; });
      parts_.close();
      sources_.push_back({layout.groups[g].offset, layout.groups[g].rows, column});
    }
    std::vector<std::int32_t> panel_of(order.size());
    std::size_t size = 0, widest = 0;
    for (std::size_t p = 0; p < nodes.blocks.size(); ++p) {
      Source panel{size, 0, 0};
      for (const std::int32_t block : nodes.blocks[p]) {
        parts_.items.push_back({block, panel.width});
        panel.width += sizes_[block];
        for (std::int32_t k = 0; k < sizes_[block]; ++k)
          unknowns_.items.push_back(layout.block_starts[order[block]] + k);
        if (block >= nodes.starts[p + 1]) continue;
        panel.rows = panel.width;
        panel_of[block] = static_cast<std::int32_t>(p);
      }
      parts_.close();
      unknowns_.close();
      sources_.push_back(panel);
      size += static_cast<std::size_t>(panel.rows) * panel.width;
      widest = std::max<std::size_t>(widest, panel.width);
    }
    updates_ = distribute<Update>(panels(), [&](const auto& add) {
      for (std::size_t s = 0; s < sources_.size(); ++s) {
        const std::span<const Part> parts = parts_[s];
        std::int32_t last = s < group_count_ ? -1 : static_cast<std::int32_t>(s - group_count_);
        for (std::size_t k = 0; k < parts.size(); ++k) {
          const std::int32_t target = panel_of[parts[k].block];
          if (std::exchange(last, target) == target) continue;
          for (Source rest = sources_[s]; rest.rows > 0; rest.rows -= kMaxDepth) {
            add(target, Update{{rest.offset, std::min(rest.rows, kMaxDepth), rest.width},
                               &parts[k],
                               static_cast<std::int32_t>(parts.size() - k),
                               s < group_count_});
            rest.offset += static_cast<std::size_t>(kMaxDepth) * rest.width;
          }
        }
      }
    });
    factor_.resize(size + kPanelPadding);
    line_.resize(widest + kPanelPadding);
    runs_.resize(order.size());
  }

  bool factorize(const Jacobian& jacobian, const Vector& diagonal) override {
    for (std::size_t p = 0; p < panels(); ++p) {
      const Source& shape = panel(p);
      double* const values = factor_.data() + shape.offset;
      std::fill_n(values, static_cast<std::size_t>(shape.rows) * shape.width, 0);
      for (std::int64_t i = 0; i < shape.rows; ++i) values[i * shape.width + i] = diagonal[unknowns_[p][i]];
      for (const Part& part : parts_[group_count_ + p]) places_[part.block] = part.column;
      for (std::size_t u = updates_.starts[p]; u < updates_.starts[p + 1]; ++u) {
        if (u + kLookAhead < updates_.items.size()) prefetch(updates_.items[u + kLookAhead], jacobian);
        const Update& update = updates_.items[u];
        kernels_.update({values_of(update, jacobian), update.source.rows, update.source.width,
                         update.is_group ? 1.0 : -1.0, runs_.data(), find_runs(update), values, shape.rows,
                         shape.width});
      }
      if (!kernels_.factorize(values, shape.rows, shape.width)) return false;
    }
    return true;
  }

  void solve(Vector& b) override {
    for (std::size_t p = 0; p < panels(); ++p) substitute(kernels_.forward, p, panel(p).width, b);
    for (std::size_t p = panels(); p-- > 0;) substitute(kernels_.backward, p, panel(p).rows, b);
  }

  double log_determinant() const override {
    double total = 0;
    for (std::size_t p = 0; p < panels(); ++p) {
      for (std::size_t i = 0; i < static_cast<std::size_t>(panel(p).rows); ++i)
        total -= 2 * std::log(factor_[panel(p).offset + i * panel(p).width + i]);
    }
    return total;
  }

 private:
  /// A group of J or a panel of U, as a row-major matrix.
  struct Source {
    std::size_t offset;
    std::int32_t rows;
    std::int32_t width;
  };
  /// Where a block's columns start in a source.
  struct Part {
    std::int32_t block;
    std::int32_t column;
  };
  /// A source that reaches a panel, and its parts from the first that does.
  struct Update {
    Source source;
    const Part* parts;
    std::int32_t part_count;
    bool is_group;
  };

  /// A taller source is taken in slices, which stay in the cache.
  static constexpr std::int32_t kMaxDepth = 64;
  static constexpr std::size_t kLookAhead = 4;

  const double* values_of(const Update& update, const Jacobian& jacobian) const {
    return (update.is_group ? jacobian.values() : factor_.data()) + update.source.offset;
  }

  // Small sources are scattered, and fetching one takes longer than its update. GCC would drop a call of this as
  // having no effect.
  SPOOL_ALWAYS_INLINE void prefetch(const Update& update, const Jacobian& jacobian) const {
    constexpr std::int64_t kLine = 8, kMaxElements = 256;
    __builtin_prefetch(update.parts);
    const double* const values = values_of(update, jacobian);
    const std::int64_t size = std::int64_t{update.source.rows} * update.source.width;
    for (std::int64_t i = 0; size <= kMaxElements && i < size + kLine; i += kLine) __builtin_prefetch(values + i);
  }

  std::size_t panels() const { return sources_.size() - group_count_; }
  const Source& panel(std::size_t p) const { return sources_[group_count_ + p]; }

  // Fills `runs_` for the panel that `places_` describes, and gives their number.
  std::int64_t find_runs(const Update& update) {
    std::int64_t count = 0;
    std::int32_t source_end = -1, target_end = -1;
    for (const Part& part : std::span(update.parts, update.part_count)) {
      const std::int32_t target = places_[part.block], size = sizes_[part.block];
      if (part.column == source_end && target == target_end) {
        runs_[count - 1].length += size;
      } else {
        runs_[count++] = {part.column, target, size};
      }
      source_end = part.column + size;
      target_end = target + size;
    }
    return count;
  }

  // The kernel changes the first `changed` of the panel's unknowns.
  void substitute(decltype(PanelKernels::forward) kernel, std::size_t p, std::int32_t changed, Vector& b) {
    const std::span<const std::int32_t> unknowns = unknowns_[p];
    for (std::size_t k = 0; k < unknowns.size(); ++k) line_[k] = b[unknowns[k]];
    kernel(factor_.data() + panel(p).offset, panel(p).rows, panel(p).width, line_.data());
    for (std::int32_t k = 0; k < changed; ++k) b[unknowns[k]] = line_[k];
  }

  const PanelKernels& kernels_ = panel_kernels();
  /// By block, in elimination order: its size, and its first column in the panel that is being computed.
  std::vector<std::int32_t> sizes_;
  std::vector<std::int32_t> places_;
  /// The groups and then the panels, each with its parts in elimination order.
  std::size_t group_count_;
  std::vector<Source> sources_;
  Lists<Part> parts_;
  /// By panel: what updates it, and the unknown of each column.
  Lists<Update> updates_;
  Lists<std::int32_t> unknowns_;
  AllocatedVector<double> factor_;
  Vector line_;
  std::vector<ColumnRun> runs_;
};

}  // namespace

std::unique_ptr<NormalEquations> make_supernodal_equations(const JacobianLayout& layout, const GroupList& groups) {
  const Lists<std::int32_t> neighbours = block_neighbours(layout, groups);
  const std::vector<std::int32_t> order = elimination_order(neighbours);
  std::vector<std::int32_t> position(order.size()), sizes;
  for (const std::int32_t block : order) {
    position[block] = static_cast<std::int32_t>(sizes.size());
    sizes.push_back(layout.block_size(block));
  }
  const Supernodes nodes = find_supernodes(neighbours, order, position, sizes);
  // A narrow band of single unknowns gives panels too small to fill a register.
  const bool is_thin = 2 * order.size() > layout.columns && nodes.blocks.items.size() < 4 * layout.columns &&
                       4 * nodes.blocks.size() > layout.columns;
  if (is_thin) return nullptr;
  return std::make_unique<SupernodalEquations>(layout, groups, order, position, std::move(sizes), nodes);
}

}  // namespace spool::detail
