#include "bind/strips.hpp"

#include <map>
#include <spool/ops.hpp>

#include "bind/routine.hpp"
#include "core/shapes.hpp"
#include "loops/bodies.hpp"
#include "runtime/buffer_pool.hpp"
#include "runtime/parallel.hpp"

namespace spool::detail {
namespace {

// About ten values of this size fit in the first-level cache.
constexpr Dim kStripBytes = 3072;
constexpr Dim kMinStrips = 4;
// Usually there are three: the first, the last and those between.
constexpr std::size_t kMaxKinds = 8;

// Positions in a vector. Any other value is needed whole or not at all.
struct Extent {
  Dim begin = 0, end = 0;

  Dim size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  Extent moved(Dim by) const { return {begin + by, end + by}; }
  Extent within(Dim length) const { return {std::max<Dim>(begin, 0), std::min(end, length)}; }
  void cover(Extent other) {
    if (!other.empty()) *this = empty() ? other : Extent{std::min(begin, other.begin), std::max(end, other.end)};
  }
};

// How a node's result lies along its inputs.
struct Reach {
  enum class Kind : std::uint8_t { whole, pointwise, repeated, placed } kind = Kind::whole;
  /// If placed: input i starts at position starts[i] of the result, which is zero where no input lies.
  Shape starts;
};

class Stencil {
 public:
  explicit Stencil(const GraphData& graph) : graph_(graph), leaves_(graph.inputs) {
    for (const ValueId output : graph.outputs) {
      if (is_vector(output)) length_ = std::max(length_, size(output));
    }
    std::size_t widest = 1;
    for (const Value& value : graph.values) {
      if (value.type.size() == length_) widest = std::max(widest, size_of(value.type.dtype()));
    }
    width_ = kStripBytes / static_cast<Dim>(widest);
    if (length_ < kMinStrips * width_) return;
    for (const Node& node : graph.nodes) reaches_.push_back(reach_of(node));
    for (const ValueId constant : graph.constants) {
      if (is_vector(constant) && size(constant) > width_) leaves_.push_back(constant);
    }
  }

  /// Whether it is long, and shifts something that it has computed.
  bool may_gain() const {
    std::vector<bool> computed(graph_.values.size());
    for (std::size_t n = 0; n < reaches_.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const bool reads = std::any_of(node.inputs.begin(), node.inputs.end(), [&](ValueId id) { return computed[id]; });
      if (reaches_[n].kind == Reach::Kind::placed && reads) return true;
      computed[node.first_output] = reads || (!node.op->execution.view && size(node.first_output) > width_);
    }
    return false;
  }

  Dim strips() const { return (length_ + width_ - 1) / width_; }
  /// The inputs, and then the long constants.
  const ValueIds& leaves() const { return leaves_; }

  /// What a strip gives of an output. The first strip gives the whole of any that is not long.
  Extent share_of(ValueId output, Dim strip) const {
    if (is_vector(output) && size(output) == length_) return Extent{0, width_}.moved(strip * width_).within(length_);
    return {0, strip == 0 ? size(output) : 0};
  }

  struct Needs {
    /// By value.
    std::vector<Extent> extents;
    /// Everything about them that does not depend on where the strip is. Strips with equal ones share their code.
    std::vector<Dim> pattern;
  };

  /// Gives nothing if the strip would compute far more than its share.
  std::optional<Needs> needs_of(Dim strip) const {
    Needs needs{std::vector<Extent>(graph_.values.size())};
    const auto for_each_read = [&](const auto& visit) {
      for (const ValueId output : graph_.outputs) visit(output, share_of(output, strip), 0);
      for (std::size_t n = graph_.nodes.size(); n-- > 0;) {
        const Node& node = graph_.nodes[n];
        const Extent own = needs.extents[node.first_output];
        for (std::size_t i = 0; i < node.inputs.size(); ++i) {
          const Extent read = read_of(n, i, own);
          const bool placed = i < reaches_[n].starts.size();
          visit(node.inputs[i], read, placed ? read.begin + reaches_[n].starts[i] - own.begin : 0);
        }
      }
    };
    for_each_read([&](ValueId id, Extent read, Dim) { needs.extents[id].cover(read); });
    for_each_read([&](ValueId id, Extent read, Dim position) {
      const Dim origin = graph_.is_constant(id) && size(id) <= width_ ? 0 : needs.extents[id].begin;
      needs.pattern.push_back(std::max<Dim>(read.size(), 0));
      if (!read.empty()) needs.pattern.insert(needs.pattern.end(), {read.begin - origin, position});
    });
    for (std::size_t n = 0; n < graph_.nodes.size(); ++n) {
      const Node& node = graph_.nodes[n];
      const Dim count = needs.extents[node.first_output].size();
      if (node.outputs != 1 || size(node.first_output) == 0) return std::nullopt;
      if (reaches_[n].kind == Reach::Kind::whole) needs.pattern.push_back(needs.extents[node.first_output].begin);
      if (node.op->execution.view || count == 0) continue;
      if (count > width_ + width_ / 4) return std::nullopt;
      for (std::size_t i = 0; i < node.inputs.size(); ++i) {
        if (read_of(n, i, needs.extents[node.first_output]).size() > 2 * width_) return std::nullopt;
      }
    }
    return needs;
  }

  /// The graph from the needed parts of the leaves to the strip's shares that are not empty.
  GraphData cut(Dim strip, const std::vector<Extent>& needed) const {
    std::vector<Tensor> types;
    for (const ValueId leaf : leaves_) {
      const Tensor& type = graph_.type(leaf);
      types.push_back(make_abstract(type.dtype(), is_vector(leaf) ? Shape{needed[leaf].size()} : type.shape()));
    }
    const auto compute = [&](const Vars& arguments) {
      Vars values(graph_.values.size());
      std::vector<Extent> held = needed;
      for (const ValueId constant : graph_.constants) {
        values[constant] = graph_.type(constant);
        if (size(constant) <= width_) held[constant].begin = 0;
      }
      for (std::size_t i = 0; i < leaves_.size(); ++i) values[leaves_[i]] = arguments[i];
      const auto take = [&](ValueId id, Extent read) {
        if (!is_vector(id) || read.size() == dims(values[id])[0]) return values[id];
        return slice(values[id], 0, read.begin - held[id].begin, read.end - held[id].begin);
      };
      for (std::size_t n = 0; n < graph_.nodes.size(); ++n) {
        const ValueId id = graph_.nodes[n].first_output;
        if (!needed[id].empty()) values[id] = apply_to_strip(n, needed[id], take);
      }
      Vars results;
      for (const ValueId output : graph_.outputs) {
        if (!share_of(output, strip).empty()) results.push_back(take(output, share_of(output, strip)));
      }
      return results;
    };
    return trace_apart(compute, types);
  }

 private:
  bool is_vector(ValueId id) const { return graph_.type(id).rank() == 1; }
  Dim size(ValueId id) const { return graph_.type(id).size(); }

  Reach reach_of(const Node& node) const {
    if (node.outputs != 1 || !is_vector(node.first_output) || node.inputs.empty()) return {};
    if (node.op->pointwise) return {Reach::Kind::pointwise};
    if (node.op->execution.view && size(node.inputs[0]) == 1) return {Reach::Kind::repeated};
    if (node.op->structure.kind != Structure::placement) return {};
    Vars inputs;
    for (const ValueId input : node.inputs) inputs.emplace_back(graph_.type(input));
    const std::optional<Shape> starts = node.op->structure.offsets({*node.op, inputs, node.attrs});
    return starts ? Reach{Reach::Kind::placed, *starts} : Reach();
  }

  // What node n reads of its input i, to give `own`.
  Extent read_of(std::size_t n, std::size_t i, Extent own) const {
    const Reach& reach = reaches_[n];
    const Dim length = size(graph_.nodes[n].inputs[i]);
    if (own.empty() || (reach.kind == Reach::Kind::repeated && i > 0)) return {};
    if (reach.kind == Reach::Kind::placed)
      return i < reach.starts.size() ? own.moved(-reach.starts[i]).within(length) : Extent();
    return reach.kind == Reach::Kind::pointwise && length > 1 ? own : Extent{0, length};
  }

  template <class Take>
  Var apply_to_strip(std::size_t n, Extent own, const Take& take) const {
    const Node& node = graph_.nodes[n];
    const Reach& reach = reaches_[n];
    const Scoped origin(context.origin, &node.origin);
    const auto input = [&](std::size_t i) { return take(node.inputs[i], read_of(n, i, own)); };
    if (reach.kind == Reach::Kind::repeated) return expand(reshape(input(0), {1}), {own.size()});
    Vars inputs;
    if (reach.kind != Reach::Kind::placed) {
      for (std::size_t i = 0; i < node.inputs.size(); ++i) inputs.push_back(input(i));
      const Var result = (*node.op)(inputs, node.attrs);
      return reach.kind == Reach::Kind::whole && is_vector(node.first_output) ? slice(result, 0, own.begin, own.end)
                                                                              : result;
    }
    Dim reached = own.begin;
    const auto pad_to = [&](Dim position) {
      if (position > reached) inputs.push_back(filled(0, graph_.type(node.first_output).dtype(), {position - reached}));
    };
    for (std::size_t i = 0; i < reach.starts.size(); ++i) {
      const Extent lies = read_of(n, i, own).moved(reach.starts[i]);
      if (lies.empty()) continue;
      pad_to(lies.begin);
      inputs.push_back(input(i));
      reached = lies.end;
    }
    pad_to(own.end);
    return inputs.size() == 1 ? inputs[0] : concat(inputs);
  }

  const GraphData& graph_;
  ValueIds leaves_;
  Dim length_ = 0, width_ = 0;
  /// By node.
  std::vector<Reach> reaches_;
};

struct Strip {
  std::shared_ptr<const Routine> routine;
  /// In bytes, for each leaf.
  std::vector<std::int64_t> inputs;
  /// The outputs that it writes, and where.
  std::vector<std::pair<std::size_t, std::int64_t>> outputs;
};

struct StripKernel {
  Fault operator()(const Buffers& buffers) const {
    auto* faults = buffers.temporary<Fault>(tasks * task_bytes);
    parallel_for(tasks, [&](int task) {
      const Share mine = share(std::ssize(strips), tasks, task);
      Fault fault;
      for (std::int64_t s = mine.begin; s < mine.end && !fault; ++s)
        fault = run(strips[s], buffers, buffers.scratch + task * task_bytes);
      faults[task] = fault;
    });
    const Fault* failed =
        std::find_if(faults, faults + tasks, [](const Fault& fault) { return static_cast<bool>(fault); });
    return failed == faults + tasks ? Fault() : *failed;
  }

  Fault run(const Strip& strip, const Buffers& buffers, std::byte* scratch) const {
    auto** const table = reinterpret_cast<void**>(scratch);
    void** next = table;
    const std::size_t inputs = strip.inputs.size() - constants.size();
    for (std::size_t i = 0; i < strip.inputs.size(); ++i)
      *next++ = static_cast<std::byte*>(i < inputs ? buffers.inputs[i] : elements<void>(constants[i - inputs])) +
                strip.inputs[i];
    for (const auto& [index, offset] : strip.outputs) *next++ = buffers.out<std::byte>(index) + offset;
    return strip.routine->run({table, table + strip.inputs.size(), scratch + table_bytes});
  }

  std::vector<Strip> strips;
  std::vector<Tensor> constants;
  int tasks = 1;
  std::size_t table_bytes = 0, task_bytes = 0;
};

}  // namespace

std::optional<Kernel> bind_strips(const GraphData& graph) {
  const Stencil stencil(graph);
  if (!stencil.may_gain()) return std::nullopt;
  const auto offset = [&](ValueId id, Extent extent) {
    return extent.begin * static_cast<Dim>(size_of(graph.type(id).dtype()));
  };
  StripKernel kernel{.table_bytes = align_up((stencil.leaves().size() + graph.outputs.size()) * sizeof(void*))};
  std::map<std::vector<Dim>, std::shared_ptr<const Routine>> kinds;
  for (Dim s = 0; s < stencil.strips(); ++s) {
    const std::optional<Stencil::Needs> needs = stencil.needs_of(s);
    if (!needs) return std::nullopt;
    std::shared_ptr<const Routine>& routine = kinds[needs->pattern];
    if (kinds.size() > kMaxKinds) return std::nullopt;
    if (!routine) {
      const GraphData part = stencil.cut(s, needs->extents);
      routine = std::make_shared<const Routine>(part, input_types(part), Device());
      kernel.task_bytes = std::max(kernel.task_bytes, kernel.table_bytes + align_up(routine->scratch()));
    }
    Strip& strip = kernel.strips.emplace_back(Strip{routine});
    for (const ValueId leaf : stencil.leaves()) strip.inputs.push_back(offset(leaf, needs->extents[leaf]));
    for (std::size_t j = 0; j < graph.outputs.size(); ++j) {
      const Extent own = stencil.share_of(graph.outputs[j], s);
      if (!own.empty()) strip.outputs.emplace_back(j, offset(graph.outputs[j], own));
    }
  }
  for (const ValueId constant : std::span(stencil.leaves()).subspan(graph.inputs.size()))
    kernel.constants.push_back(graph.type(constant));
  kernel.tasks = task_count(stencil.strips() * kStripBytes / 16 * std::ssize(graph.nodes), stencil.strips());
  const std::size_t scratch = kernel.tasks * kernel.task_bytes + align_up(kernel.tasks * sizeof(Fault));
  return Kernel{std::move(kernel), scratch};
}

}  // namespace spool::detail
