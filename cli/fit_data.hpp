// A graph's residuals on the columns of a table.
#pragma once

#include <spool/data.hpp>

namespace spool::cli {

struct FitColumns {
  std::filesystem::path file;
  /// The columns for inputs that do not take the one of their own name.
  std::map<std::string, std::vector<std::string>> mapping;
  /// The column of standard deviations, or else one for all residuals.
  std::string sigma_column;
  double sigma = 1;
  bool skip_missing = false;
};

class FitData {
 public:
  /// `graph` has the residuals as its only output. Throws unless they are finite at the parameters' current values.
  FitData(Graph graph, const FitColumns& columns);

  const Graph& graph() const { return graph_; }
  /// A value for each of the graph's inputs.
  const Vars& inputs() const { return inputs_; }
  /// What the file calls the column of an input.
  const std::string& label(std::size_t input) const { return labels_[input]; }
  std::int64_t rows_used() const { return std::ssize(complete_); }
  std::int64_t rows_skipped() const { return table_.rows() - rows_used(); }

  /// Whether the first axis of `value` has one entry for each row of the inputs.
  bool runs_over_rows(const Var& value) const;
  /// Removes from such a value the incomplete rows that were kept in the inputs.
  Var used_rows(const Var& value) const;
  /// What the solver minimises: the residuals of the rows used, over their sigmas.
  Var residuals() const;

 private:
  Var read_input(const Port& port, const FitColumns& columns);
  Var read_column(const std::string& name, DType dtype, bool skip_missing);
  void read_sigmas(const FitColumns& columns);
  void skip_incomplete_rows();
  void check_start() const;
  [[noreturn]] void fail_at(std::int64_t row, const std::string& message) const;

  Graph graph_;
  std::string file_;
  Table table_;
  Vars inputs_;
  std::vector<std::string> labels_;
  /// A float64 scalar, or a vector with an element for each row used.
  Var sigmas_;
  /// The rows with no missing cell.
  std::vector<std::int64_t> complete_;
  /// Whether the incomplete rows stay in the inputs, and only their residuals are dropped.
  bool masked_ = false;
};

}  // namespace spool::cli
