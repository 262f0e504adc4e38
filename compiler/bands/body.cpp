#include "bands/body.hpp"

#include "linalg/matmul.hpp"
#include "passes/fused_operators.hpp"
#include "passes/view_index.hpp"
#include "pointwise/family.hpp"
#include "random/random.hpp"
#include "runtime/parallel.hpp"
#include "schedule/memory.hpp"

namespace spool::detail {
namespace {

// Where a band's part of a value starts.
struct BandAddress {
  enum class Kind : std::uint8_t { input, output, scratch };

  std::byte* in(const Buffers& buffers, std::int64_t matrix, std::int64_t row) const {
    if (kind == Kind::scratch) return buffers.scratch + index;
    void* const* all = kind == Kind::input ? buffers.inputs : buffers.outputs;
    return static_cast<std::byte*>(all[index]) + starts[matrix] + row * row_bytes;
  }

  Kind kind;
  std::size_t index;
  /// In bytes, for each matrix of scores.
  std::vector<std::int64_t> starts = {};
  std::int64_t row_bytes = 0;
};

struct BandStep {
  /// It gets two more inputs than are listed: its own output, and the position of that output's first element.
  Kernel kernel;
  std::vector<BandAddress> inputs;
  BandAddress output;
  MatrixTable matrices;
  /// The elements in one row of its output, and in one matrix.
  std::int64_t row_size, matrix_size;
  bool is_mask;
  OriginPtr origin;
};

// The kernels for bands of one height.
class BandProgram {
 public:
  BandProgram(const BandBody& body, const Call& call, std::int64_t rows, bool is_first)
      : last_use_(body.nodes.size()), rows_(rows), is_first_(is_first) {
    for (std::size_t n = 0; n < body.nodes.size(); ++n) {
      for (const BandOperand& operand : body.nodes[n].operands) {
        if (!operand.is_input) last_use_[operand.source] = n;
      }
    }
    // A mask outlives its last use in one matrix, so its memory is never another value's.
    for (const BandNode& node : body.nodes) {
      results_.push_back({BandAddress::Kind::scratch, node.is_mask ? arena_.claim(bytes_of(node)) : 0});
    }
    for (std::size_t n = 0; n < body.nodes.size(); ++n) add(body, n, call);
  }

  std::size_t scratch() const { return arena_.size() + align_up(kernel_scratch_); }

  /// `follows` says whether the scratch holds the same band of the matrix before.
  Fault run(const Buffers& buffers, std::int64_t matrix, std::int64_t row, bool follows) const {
    for (const BandStep& step : steps_) {
      if (step.is_mask && follows && step.matrices[matrix] == step.matrices[matrix - 1]) continue;
      void* inputs[kMaxOperands + 2];
      void** next = inputs;
      for (const BandAddress& input : step.inputs) *next++ = input.in(buffers, matrix, row);
      std::int64_t position = step.matrices[matrix] * step.matrix_size + row * step.row_size;
      next[0] = step.output.in(buffers, matrix, row);
      next[1] = &position;
      if (Fault fault = step.kernel.run({inputs, next, buffers.scratch + arena_.size()})) {
        fault.origin = step.origin.get();
        return fault;
      }
    }
    return {};
  }

 private:
  static constexpr std::size_t kMaxOperands = 4;

  Shape shape_of(const BandNode& node) const {
    return node.accumulates ? node.shape : concatenated({rows_}, part(node.shape, 1, node.shape.size()));
  }
  std::size_t bytes_of(const BandNode& node) const { return product(shape_of(node)) * size_of(node.dtype); }

  std::pair<Var, BandAddress> input_of(const BandOperand& operand, const Call& call) const {
    const Shape &whole = call.shape(operand.source), &steps = call.strides(operand.source);
    const std::size_t lead = whole.size() - 2, rank = operand.is_vector ? 1 : 2;
    const auto width = static_cast<std::int64_t>(size_of(call.dtype(operand.source)));
    BandAddress address{BandAddress::Kind::input, operand.source};
    for (const std::int64_t own : operand.matrices)
      address.starts.push_back(offset_at(own, whole, steps, lead) * width);
    Shape shape = part(whole, lead, lead + rank);
    if (operand.row_axis != BandOperand::kWhole) {
      shape[operand.row_axis] = rows_;
      address.row_bytes = steps[lead + operand.row_axis] * width;
    }
    return {strided_type(call.dtype(operand.source), shape, part(steps, lead, lead + rank)), std::move(address)};
  }

  std::pair<Var, BandAddress> result_of(const BandOperand& operand, const BandBody& body) const {
    const BandNode& node = body.nodes[operand.source];
    const Shape shape = shape_of(node);
    return {operand.is_transposed ? strided_type(node.dtype, {shape[1], shape[0]}, {1, shape[1]})
                                  : Var(make_abstract(node.dtype, shape)),
            results_[operand.source]};
  }

  Kernel bind(const BandNode& node, Vars types) const {
    const Type result{node.dtype, shape_of(node)};
    if (is_builtin<"Random">(*node.op)) {
      return {[dtype = node.dtype, count = product(result.shape)](const Buffers& buffers) {
        draw_uniform(dtype, *buffers.in<std::uint64_t>(0), *buffers.in<std::int64_t>(2), count, buffers.outputs[0]);
        return Fault();
      }};
    }
    if (!node.accumulates || is_first_) return node.op->execution.bind({*node.op, types, node.attrs}, {result});
    types.emplace_back(make_abstract(result.dtype, result.shape));
    return bind_product({*node.op, types, node.attrs}, result.shape, {.adds = true});
  }

  // Every operator but a product reads each element of a band before it writes that element.
  BandAddress place(const BandBody& body, std::size_t n) {
    const BandNode& node = body.nodes[n];
    if (node.output) {
      const auto width = static_cast<std::int64_t>(size_of(node.dtype));
      BandAddress address{BandAddress::Kind::output, *node.output};
      for (const std::int64_t own : node.matrices) address.starts.push_back(own * product(node.shape) * width);
      address.row_bytes = node.accumulates ? 0 : product(node.shape, 1, node.shape.size()) * width;
      return address;
    }
    if (node.is_mask) return results_[n];
    for (const BandOperand& operand : node.operands) {
      if (!dies_at(body, operand, n) || bytes_of(body.nodes[operand.source]) != bytes_of(node)) continue;
      last_use_[operand.source] = body.nodes.size();
      return results_[operand.source];
    }
    return {BandAddress::Kind::scratch, arena_.claim(bytes_of(node))};
  }

  bool dies_at(const BandBody& body, const BandOperand& operand, std::size_t n) const {
    return !operand.is_input && last_use_[operand.source] == n && !body.nodes[operand.source].output &&
           !body.nodes[operand.source].is_mask;
  }

  void add_step(const BandNode& node, Kernel kernel, std::vector<BandAddress> inputs, BandAddress output) {
    kernel_scratch_ = std::max(kernel_scratch_, kernel.scratch);
    steps_.push_back({std::move(kernel), std::move(inputs), std::move(output), node.matrices,
                      product(node.shape, 1, node.shape.size()), product(node.shape), node.is_mask, node.origin});
  }

  void add(const BandBody& body, std::size_t n, const Call& call) {
    const BandNode& node = body.nodes[n];
    Vars types;
    std::vector<BandAddress> addresses;
    for (const BandOperand& operand : node.operands) {
      auto [type, address] = operand.is_input ? input_of(operand, call) : result_of(operand, body);
      if (!header(tensor_of(type)).contiguous && !node.op->execution.strided.has(types.size())) {
        const BandAddress copy{BandAddress::Kind::scratch, arena_.claim(byte_size(tensor_of(type)))};
        add_step(node, copy_operator().execution.bind({copy_operator(), {&type, 1}, Attrs()}, {}), {address}, copy);
        type = make_abstract(type.dtype(), dims(type));
        address = copy;
      }
      types.push_back(type);
      addresses.push_back(std::move(address));
    }
    results_[n] = place(body, n);
    add_step(node, bind(node, types), std::move(addresses), results_[n]);
    for (const BandOperand& operand : node.operands) {
      if (!dies_at(body, operand, n)) continue;
      arena_.release(results_[operand.source].index, bytes_of(body.nodes[operand.source]));
      last_use_[operand.source] = body.nodes.size();
    }
  }

  std::vector<std::size_t> last_use_;
  std::int64_t rows_;
  bool is_first_;
  Arena arena_;
  std::size_t kernel_scratch_ = 0;
  std::vector<BandAddress> results_;
  std::vector<BandStep> steps_;
};

// Tasks share the matrices. With only one, the kernels share each band among the threads themselves.
Kernel bind_bands(const BandBody& body, const Call& call) {
  const std::int64_t matrices = body.matrices, rows = body.rows, band = body.band_rows;
  // For the first band, for a last one that is shorter, and for the others.
  std::vector<BandProgram> programs = {{body, call, band, true}};
  if (rows > band) programs.emplace_back(body, call, (rows - 1) % band + 1, false);
  if (rows > 2 * band) programs.emplace_back(body, call, band, false);
  const int tasks = task_count(matrices * rows * body.columns * 8, matrices);
  std::size_t task_bytes = 0;
  for (const BandProgram& program : programs) task_bytes = std::max(task_bytes, program.scratch());
  const std::size_t fault_bytes = align_up(tasks * sizeof(Fault));

  const auto run = [=, programs = std::move(programs)](const Buffers& buffers) {
    Fault* const faults = buffers.temporary<Fault>();
    parallel_for(tasks, [&](int task) {
      const Buffers own{buffers.inputs, buffers.outputs, buffers.scratch + fault_bytes + task * task_bytes};
      const Share mine = share(matrices, tasks, task);
      Fault fault;
      for (std::int64_t row = 0; row < rows; row += band) {
        const BandProgram& program = programs[row == 0 ? 0 : row + band >= rows ? 1 : 2];
        for (std::int64_t matrix = mine.begin; matrix < mine.end && !fault; ++matrix)
          fault = program.run(own, matrix, row, matrix > mine.begin);
      }
      faults[task] = fault;
    });
    const Fault* failed = std::find_if(faults, faults + tasks, [](const Fault& fault) { return bool{fault}; });
    return failed == faults + tasks ? Fault() : *failed;
  };
  return {run, fault_bytes + tasks * task_bytes};
}

}  // namespace

OpDef banded_operator(std::string name, BandBody body) {
  const auto shared = std::make_shared<const BandBody>(std::move(body));
  return {.name = std::move(name),
          .inputs = {1, Arity::kAny},
          .outputs = {shared->outputs.size()},
          .typed = {},
          .infer = [shared](const Call&) { return shared->outputs; },
          .execution = {.bind = [shared](const Call& call, const Types&) { return bind_bands(*shared, call); },
                        .strided = InputSet::all()},
          .derivative = {.kind = Derivative::missing}};
}

}  // namespace spool::detail
