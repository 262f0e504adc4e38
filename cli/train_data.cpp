#include "train_data.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <optional>
#include <spool/names.hpp>
#include <spool/ops/movement.hpp>

#include "command.hpp"

namespace spool::cli {
namespace {

using Names = std::vector<std::string>;
using Numbered = std::map<std::uint64_t, std::string>;

// The 7 in x7, x_7, x.7 or x[7].
std::optional<std::uint64_t> number_after(std::string_view stem, std::string_view name) {
  if (!name.starts_with(stem)) return {};
  name.remove_prefix(stem.size());
  if (name.starts_with('[') && name.ends_with(']')) {
    name = name.substr(1, name.size() - 2);
  } else if (name.starts_with('_') || name.starts_with('.')) {
    name.remove_prefix(1);
  }
  std::uint64_t number = 0;
  const auto [end, error] = std::from_chars(name.data(), name.data() + name.size(), number);
  if (error != std::errc() || end != name.data() + name.size()) return {};
  return number;
}

// The name itself, or else the only one that differs from it just in letter case.
Names::const_iterator find_name(const Names& names, const std::string& name) {
  if (const auto exact = std::find(names.begin(), names.end(), name); exact != names.end()) return exact;
  const auto matches = [folded = case_folded(name)](auto& other) { return case_folded(other) == folded; };
  return std::count_if(names.begin(), names.end(), matches) == 1 ? std::find_if(names.begin(), names.end(), matches)
                                                                 : names.end();
}

class CsvFile {
 public:
  CsvFile(std::filesystem::path path, Table table) : path_(std::move(path)), table_(std::move(table)) {}

  /// `chosen` is empty unless the user named the columns.
  Tensor read(const Port& input, const Names& chosen) const {
    if (input.shape.empty()) refuse(input, "has no rows, so it needs an .npz or .safetensors file");
    const Names names = chosen.empty() ? columns_named_after(input) : expanded(chosen);
    Vars columns;
    for (const std::string& name : names) columns.push_back(table_.column(name, input.dtype));
    return stack(columns, 1).value().reshaped(shape_for(input, std::ssize(names)));
  }

 private:
  Names columns_named_after(const Port& input) const {
    if (table_.has(input.name) || input.shape.size() == 1) return {input.name};
    Numbered numbered = numbered_columns(input, [](const std::string& name) { return name; });
    if (numbered.empty()) numbered = numbered_columns(input, case_folded);
    // The table's own error for a missing column lists those that there are.
    if (numbered.empty() && elements_in_row(input) == 1) return {input.name};
    if (numbered.empty()) {
      refuse(input, fmt::format("needs the columns {0}0, {0}1 and so on, or --column {0}=A,B", input.name));
    }
    Names names;
    for (const auto& entry : numbered) names.push_back(entry.second);
    return names;
  }

  // Names are compared as `spelling` gives them.
  template <class Spelling>
  Numbered numbered_columns(const Port& input, const Spelling& spelling) const {
    Numbered numbered;
    for (const std::string& name : table_.names()) {
      const std::optional<std::uint64_t> number = number_after(spelling(input.name), spelling(name));
      if (number && !numbered.emplace(*number, name).second) {
        refuse(input, fmt::format(R"(could take "{}" or "{}")", numbered[*number], name));
      }
    }
    return numbered;
  }

  // Expands each FIRST:LAST to the columns in that range.
  Names expanded(const Names& chosen) const {
    const Names all = table_.names();
    Names names;
    for (const std::string& item : chosen) {
      const std::size_t colon = item.find(':');
      if (colon == std::string::npos || table_.has(item)) {
        names.push_back(item);
        continue;
      }
      const auto first = find_name(all, item.substr(0, colon)), last = find_name(all, item.substr(colon + 1));
      if (last == all.end() || first > last) {
        throw Error(fmt::format("{}: the header has no run of columns {}", path_.string(), item));
      }
      names.insert(names.end(), first, last + 1);
    }
    return names;
  }

  // A named size counts as 1.
  static std::int64_t elements_in_row(const Port& input) {
    std::int64_t count = 1;
    for (const Size& size : std::span(input.shape).subspan(1)) count *= size.is_fixed() ? size.fixed() : 1;
    return count;
  }

  // One named size can be worked out from the number of columns.
  Shape shape_for(const Port& input, std::int64_t columns) const {
    const std::int64_t fixed = elements_in_row(input);
    Shape shape{table_.rows()};
    int named = 0;
    for (const Size& size : std::span(input.shape).subspan(1)) {
      shape.push_back(size.is_fixed() ? size.fixed() : columns / std::max<std::int64_t>(fixed, 1));
      named += size.is_fixed() ? 0 : 1;
    }
    if (named > 1) refuse(input, "has several named sizes in a row, so it needs an .npz or .safetensors file");
    if (fixed == 0 || (named == 0 ? columns != fixed : columns % fixed != 0)) {
      refuse(input, fmt::format("needs {}{} columns, but has {}", named == 0 ? "" : "a multiple of ", fixed, columns));
    }
    return shape;
  }

  [[noreturn]] void refuse(const Port& input, std::string_view reason) const {
    throw Error(fmt::format("{}: input \"{}\" {}", path_.string(), input.name, reason));
  }

  std::filesystem::path path_;
  Table table_;
};

Tensor pick(const std::filesystem::path& path, const NamedTensors& tensors, const Port& input, const Names& chosen) {
  if (chosen.size() > 1) {
    throw Error(fmt::format("{}: input \"{}\" takes one tensor, and not {}", path.string(), input.name, chosen.size()));
  }
  const std::string& name = chosen.empty() ? input.name : chosen[0];
  if (tensors.contains(name)) return tensors.at(name);
  Names names;
  for (const auto& entry : tensors) names.push_back(entry.first);
  throw Error(fmt::format("{}: there is no tensor \"{}\"{}; the file has: {}", path.string(), name,
                          did_you_mean(name, names), fmt::join(names, ", ")));
}

}  // namespace

bool is_tensor_file(const std::filesystem::path& path) {
  return path.extension() == ".npz" || path.extension() == ".safetensors";
}

NamedTensors read_training_data(const std::filesystem::path& path, const std::vector<Port>& inputs,
                                const Sources& sources) {
  Names names;
  for (const Port& input : inputs) names.push_back(input.name);
  for (const auto& source : sources) {
    if (std::find(names.begin(), names.end(), source.first) != names.end()) continue;
    throw Error(fmt::format("--column names \"{}\", but the loss takes: {}", source.first, fmt::join(names, ", ")));
  }
  const auto chosen = [&](const Port& input) {
    return sources.contains(input.name) ? sources.at(input.name) : Names();
  };

  std::set<std::string> wanted;
  for (const Port& input : inputs) wanted.insert(chosen(input).empty() ? input.name : chosen(input)[0]);

  NamedTensors data;
  const std::variant<NamedTensors, Table> contents = load_data_file(path, wanted);
  if (const auto* tensors = std::get_if<NamedTensors>(&contents)) {
    for (const Port& input : inputs) data[input.name] = pick(path, *tensors, input, chosen(input));
  } else {
    for (const std::string& notice : std::get<Table>(contents).notices()) report(notice);
    const CsvFile file(path, std::get<Table>(contents));
    for (const Port& input : inputs) data[input.name] = file.read(input, chosen(input));
  }
  return data;
}

}  // namespace spool::cli
