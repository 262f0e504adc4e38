// The page that lists what the tables of rules can import and export.
#include <spool/detail/onnx_reference.hpp>

#include "catalogue.hpp"
#include "export/operators.hpp"
#include "import/rule.hpp"

namespace spool::detail {
namespace {

constexpr std::string_view kOnnxPage = R"(# ONNX operators

`spool ops --onnx` writes this page from the tables of rules. [ONNX](onnx.md) has the limits that all operators share.

## Import

These {} operators of the default domain are imported, in each version from the opset shown up to {}. Any other is
refused by name.

| Operator | From opset | Notes |
|---|--:|---|
{}
## Export

These [operators of spool](operators.md) are exported. [ONNX](onnx.md#export) lists the uses of them that are refused.

{}.

These have no ONNX form: {}.
)";

}  // namespace

std::string onnx_operators_markdown() {
  std::string rows;
  for (const auto& [name, rule] : onnx::import_rules())
    rows += text("| `{}` | {} | {} |\n", name, rule.since, rule.note);
  const std::vector<std::string_view> translated = onnx::exported_operators();
  std::vector<std::string> exported, others;
  for (const OpDef* op : catalogue().all()) {
    const bool has_form = std::binary_search(translated.begin(), translated.end(), op->name);
    (has_form ? exported : others).push_back(text("`{}`", op->name));
  }
  return text(kOnnxPage, onnx::import_rules().size(), onnx::kNewestOpset, rows, join(exported), join(others));
}

}  // namespace spool::detail
