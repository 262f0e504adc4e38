// Every row of the operator table on the device, against the CPU, for values and gradients.
#include <cstdlib>
#include <set>

#include "device.hpp"

namespace spool::test {
namespace {

// A sum of this many needs several blocks, and each thread of a pointwise kernel has several elements.
constexpr std::int64_t kLargeSize = 4099;

/// Collects, in place of the notices, the operators that run on the host while it lives.
struct HostOperators {
  std::set<std::string> names;

  HostOperators() {
    set_device_notice_handler([this](std::string_view notice) { names.emplace(notice.substr(0, notice.find(' '))); });
  }
  ~HostOperators() { set_device_notice_handler({}); }
};

struct TableCase {
  const Row* row;
  DType dtype;
  std::int64_t n;

  std::string label() const { return fmt::format("{} (row {}), {}, n = {}", row->op, row - table().data(), dtype, n); }
  Vars arguments() const { return draw(*row, dtype, n).vars; }

  /// What decides a shape stays on the host.
  Vars uploaded() const {
    Vars values = arguments();
    for (std::size_t i = 0; i < values.size(); ++i) {
      if (!row->inputs[i].fixed) values[i] = values[i].to(gpu());
    }
    return values;
  }

  /// The loss takes the sine of long sums, and a row that casts may round to float32 on the way.
  double tolerance() const {
    const bool is_narrow = dtype == float32 || row->op == "Cast";
    return n == kLargeSize ? (is_narrow ? 2e-2 : 1e-8) : 10 * tolerance_of(is_narrow ? float32 : float64);
  }

  Vars expected() const { return with_loss_gradients(*row)(arguments()); }
  void check(const Vars& results, const Vars& wanted) const {
    CHECK(disparity(moved(results, Device()), wanted, tolerance()) == "");
  }
};

/// A sample has one case in `share`. SPOOL_TEST_OPERATOR keeps only the rows of one operator.
std::vector<TableCase> table_cases(const std::vector<std::int64_t>& sizes, unsigned share) {
  const char* only = std::getenv("SPOOL_TEST_OPERATOR");
  const std::optional<unsigned> seed = sample_seed();
  std::mt19937 random(seed.value_or(0));
  std::vector<TableCase> cases;
  for (const Row& row : table()) {
    if (has_narrow_input(row)) continue;
    const bool has_free_size =
        std::ranges::any_of(row.inputs, [](const Input& x) { return std::count(x.shape.begin(), x.shape.end(), kN); });
    for (const DType dtype : kTypes) {
      for (const std::int64_t n : sizes) {
        if (!takes(row, dtype) || (n != kN && !has_free_size) || (only && row.op != only)) continue;
        if (!seed || random() % share == 0) cases.push_back({&row, dtype, n});
      }
    }
  }
  return cases;
}

void for_each_case(const std::vector<TableCase>& cases, const std::function<void(const TableCase&)>& check) {
  for (const TableCase& each : cases) {
    INFO(each.label());
    CHECK_NOTHROW(check(each));
  }
}

void check_eagerly(const TableCase& c) { c.check(with_loss_gradients(*c.row)(c.uploaded()), c.expected()); }

// The simulator compiles all the kernels that are waiting at once, so many plans are made before any runs.
void check_plans(const std::vector<TableCase>& cases) {
  constexpr std::size_t kAtOnce = 100;
  for (auto first = cases.begin(); first != cases.end();) {
    const auto last = first + std::min<std::ptrdiff_t>(kAtOnce, cases.end() - first);
    const std::vector<TableCase> batch(std::exchange(first, last), last);
    std::map<const TableCase*, Plan> plans;
    for_each_case(batch, [&](const TableCase& c) {
      std::vector<Port> ports;
      std::vector<Tensor> inputs;
      for (const Var& x : c.uploaded()) {
        ports.push_back({fmt::format("x{}", ports.size()), x.dtype(), {x.shape().begin(), x.shape().end()}});
        inputs.push_back(x.value());
      }
      const Graph graph = trace(with_loss_gradients(*c.row), ports).to(gpu());
      try {
        plans.emplace(&c, compile_for(graph, inputs));
      } catch (const NotCompilable&) {
        // A CUDA graph cannot branch or loop on a value, so compile() goes operator by operator.
        CHECK(reads_values(*c.row));
        c.check(compile(with_loss_gradients(*c.row))(c.uploaded()), c.expected());
      }
    });
    for_each_case(batch, [&](const TableCase& c) {
      if (!plans.contains(&c)) return;
      const Plan& plan = plans.at(&c);
      CHECK(plan.device() == gpu());
      std::vector<Tensor> inputs, outputs = plan.make_outputs();
      for (const Var& x : c.uploaded()) inputs.push_back(x.value());
      Workspace workspace(plan);
      const Vars expected = c.expected();
      // The second run finds what the first left in the workspace.
      for (int run = 0; run < 2; ++run) {
        CHECK(plan.run(workspace, inputs, outputs).message() == "ok");
        c.check({outputs.begin(), outputs.end()}, expected);
      }
    });
  }
}

}  // namespace

TEST_SUITE("operator table") {
  TEST_CASE_FIXTURE(HostOperators, "every row runs eagerly in every type, and only these operators run on the host") {
    for_each_case(table_cases({kN}, 1), check_eagerly);
    if (std::getenv("SPOOL_TEST_OPERATOR")) return;
    CHECK(fmt::format("{}", fmt::join(names, " ")) ==
          "Check Cholesky Cofactor Det Eigh Fft LogDet Qr Solve SparseSolve Svd TriangularSolve");
  }

  TEST_CASE_FIXTURE(HostOperators, "rows run eagerly at other sizes") {
    for_each_case(table_cases({0, 1, 37}, 1), check_eagerly);
  }

  TEST_CASE_FIXTURE(HostOperators, "rows run eagerly on large inputs") {
    for_each_case(table_cases({kLargeSize}, 4), check_eagerly);
  }

  TEST_CASE_FIXTURE(HostOperators, "rows take strided inputs, and shapes from the device") {
    for_each_case(table_cases({kN}, 1), [](const TableCase& c) {
      std::vector<Vars> layouts(3);
      for (const Var& x : moved(c.arguments(), gpu())) {
        const Vars copies = strided_copies(x);
        for (std::size_t i = 0; i < layouts.size(); ++i) layouts[i].push_back(copies[i]);
      }
      const Vars expected = c.expected();
      for (const Vars& strided : layouts) c.check(with_loss_gradients(*c.row)(strided), expected);
    });
  }

  TEST_CASE_FIXTURE(HostOperators, "rows run as plans") { check_plans(table_cases({kN, 0, 1, 37}, 8)); }

  TEST_CASE_FIXTURE(HostOperators, "rows run as plans on large inputs") { check_plans(table_cases({kLargeSize}, 16)); }
}

}  // namespace spool::test
