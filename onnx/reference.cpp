// The page that lists what the tables of rules can import and export.
#include <spool/onnx.hpp>

#include "catalogue.hpp"
#include "export/operators.hpp"
#include "import/rule.hpp"

namespace spool {

using namespace detail;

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

Every [operator of spool](operators.md) is exported, except these, which have no ONNX form:

{}.

[ONNX](onnx.md#export) lists the uses of the others that are refused.
)";

}  // namespace

std::string onnx_operators_markdown() {
  std::string rows;
  for (const auto& [name, rule] : onnx::import_rules())
    rows += text("| `{}` | {} | {} |\n", name, rule.since, rule.note);
  const std::vector<std::string_view> translated = onnx::exported_operators();
  std::vector<std::string> unsupported;
  for (const OpDef* op : catalogue().all()) {
    if (!std::binary_search(translated.begin(), translated.end(), op->name))
      unsupported.push_back(text("`{}`", op->name));
  }
  return text(kOnnxPage, onnx::import_rules().size(), onnx::kNewestOpset, rows, join(unsupported));
}

}  // namespace spool
