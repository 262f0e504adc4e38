#include "fit_data.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <spool/format.hpp>
#include <spool/names.hpp>
#include <spool/ops.hpp>

#include "command.hpp"

namespace spool::cli {
namespace {

bool is_finite(double value) { return std::isfinite(value); }

void check_mapping(const Graph& graph, const FitColumns& columns) {
  std::vector<std::string> names;
  for (const Port& input : graph.inputs()) names.push_back(input.name);
  for (const auto& [name, sources] : columns.mapping) {
    if (std::find(names.begin(), names.end(), name) != names.end()) continue;
    throw Error(fmt::format("--column: the residuals need no input \"{}\"{}", name, did_you_mean(name, names)));
  }
}

}  // namespace

FitData::FitData(Graph graph, const FitColumns& columns)
    : graph_(std::move(graph)),
      file_(columns.file.string()),
      table_(Table::load(columns.file)),
      complete_(table_.rows()) {
  for (const std::string& notice : table_.notices()) report(notice);
  check_mapping(graph_, columns);
  std::iota(complete_.begin(), complete_.end(), 0);
  for (const Port& input : graph_.inputs()) inputs_.push_back(read_input(input, columns));
  read_sigmas(columns);
  if (complete_.empty()) throw Error(fmt::format("{} has no {}rows", file_, rows_skipped() > 0 ? "complete " : ""));
  if (rows_skipped() > 0) skip_incomplete_rows();
  check_start();
}

Var FitData::read_input(const Port& port, const FitColumns& columns) {
  const auto mapped = columns.mapping.find(port.name);
  const std::vector<std::string> names = mapped == columns.mapping.end() ? std::vector{port.name} : mapped->second;
  const std::size_t rank = port.shape.size();
  if (rank != 2 && !(rank == 1 && names.size() == 1)) {
    throw Error(fmt::format("input \"{}\" has {} axes, but one column feeds a vector, and one or more a matrix",
                            port.name, rank));
  }
  labels_.push_back(names[0]);
  Vars parts;
  for (const std::string& name : names) parts.push_back(read_column(name, port.dtype, columns.skip_missing));
  return rank == 1 ? parts[0] : stack(parts, 1);
}

Var FitData::read_column(const std::string& name, DType dtype, bool skip_missing) {
  if (!skip_missing) return table_.column(name, dtype);
  const Tensor column = table_.column(name, is_float(dtype) ? dtype : float64, Missing::nan);
  const std::vector<double> cells = column.to_vector();
  if (std::none_of(cells.begin(), cells.end(), [](double cell) { return std::isnan(cell); })) {
    return table_.column(name, dtype);
  }
  std::erase_if(complete_, [&](std::int64_t row) { return std::isnan(cells[row]); });
  const Tensor typed = column.cast(dtype);
  const std::vector<double> held = typed.to_vector();
  for (const std::int64_t row : complete_) {
    if (held[row] != cells[row]) fail_at(row, fmt::format("{} in column \"{}\" is not {}", cells[row], name, dtype));
  }
  return typed;
}

void FitData::read_sigmas(const FitColumns& columns) {
  sigmas_ = scalar(columns.sigma);
  if (columns.sigma_column.empty()) return;
  const std::vector<double> cells = read_column(columns.sigma_column, float64, columns.skip_missing).to_vector();
  std::vector<double> sigmas;
  for (const std::int64_t row : complete_) {
    sigmas.push_back(cells[row]);
    if (cells[row] > 0 && is_finite(cells[row])) continue;
    fail_at(row, fmt::format("the sigma in column \"{}\" is {}, but must be positive and finite", columns.sigma_column,
                             cells[row]));
  }
  sigmas_ = tensor(sigmas);
}

// A recurrence must step through every row, even one with a missing observation. So incomplete rows stay in the inputs
// as NaN, provided that the other rows' residuals stay finite. Integers have no NaN to test that with, so their rows
// are removed.
void FitData::skip_incomplete_rows() {
  masked_ = std::all_of(inputs_.begin(), inputs_.end(), [](const Var& input) { return is_float(input.dtype()); });
  if (masked_) {
    try {
      const Var all = graph_(inputs_)[0];
      const std::vector<double> kept = runs_over_rows(all) ? used_rows(all).to_vector() : std::vector<double>();
      masked_ = !kept.empty() && std::all_of(kept.begin(), kept.end(), is_finite);
    } catch (const Error&) {
      masked_ = false;
    }
  }
  if (masked_) return;
  for (Var& input : inputs_) input = gather(input, tensor(complete_));
}

void FitData::check_start() const {
  const Var all = graph_(inputs_)[0];
  if (!runs_over_rows(all)) {
    if (sigmas_.rank() == 0) return;
    throw Error(fmt::format("a column of sigmas needs residuals for each of the {} rows, but their shape is {}",
                            rows_used(), to_string(all.shape())));
  }
  const std::vector<double> values = used_rows(all).to_vector();
  const auto bad = std::find_if_not(values.begin(), values.end(), is_finite);
  if (bad == values.end()) return;
  fail_at(complete_[(bad - values.begin()) / (std::ssize(values) / rows_used())],
          fmt::format("the residual is {} at the start. Check the row, or try another --start", *bad));
}

void FitData::fail_at(std::int64_t row, const std::string& message) const {
  throw Error(fmt::format("{}: line {}: {}", file_, table_.line_of(row), message));
}

bool FitData::runs_over_rows(const Var& value) const {
  return value.rank() > 0 && value.size(0) == (masked_ ? table_.rows() : rows_used());
}

Var FitData::used_rows(const Var& value) const { return masked_ ? gather(value, tensor(complete_)) : value; }

Var FitData::residuals() const {
  const Var values = used_rows(graph_(inputs_)[0]);
  Shape along_rows(values.rank(), 1);
  if (sigmas_.rank() == 1) along_rows[0] = rows_used();
  return values / cast(reshape(sigmas_, along_rows), values.dtype());
}

}  // namespace spool::cli
