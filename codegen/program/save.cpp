// The two files: the names that a caller sees, and the frame around the steps.
#include <spool/c_export.hpp>

#include "files/atomic_write.hpp"
#include "graph/replay.hpp"
#include "passes/specialize.hpp"
#include "plan/program.hpp"
#include "program/block.hpp"
#include "text/system_names.hpp"

namespace spool {
namespace detail::c99 {
namespace {

// {0} is the type of a status, and {1} the prefix in capitals.
constexpr std::string_view kHeaderFrame =
    R"(/* A graph at fixed sizes, exported by spool. Every array is flat and row-major. */
#ifndef {1}_H_INCLUDED
#define {1}_H_INCLUDED

#include <stdbool.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

typedef enum {{
  {5} = 0,
{6}  {1}_INDEX_OUT_OF_RANGE = 1,
  {1}_DIVISION_BY_ZERO = 2,
  {1}_SINGULAR_MATRIX = 3,
  {1}_NOT_POSITIVE_DEFINITE = 4,
  {1}_NO_CONVERGENCE = 5
}} {0};
{7}{2}
/* The static memory for intermediate values. It carries nothing from one run to the next. */
#define {1}_ARENA_BYTES {3}

/* Runs the graph. No output may overlap another argument or a parameter, and only one run may be under way at a time.
   A run that fails leaves the outputs unspecified and the parameters as they were. */
{4}
/* The C file checks by this that the header is its own. */
#define {1}_H_CHECKSUM {8}

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSourceFrame =
    R"(/* A graph at fixed sizes, exported by spool. The steps are listed in order in {0}, at the end. */
#include "{1}"

#include <float.h>
#include <math.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This file needs IEEE arithmetic, for NaNs, infinities and long sums. Compile it without -ffast-math."
#endif
#if !defined({8}) || {8} != {9}
#error "This file and its header come from different exports. Export the graph again."
#endif
{2}{3}
{4}{5}{6}  return {7};
}}
)";

// Gives no text for no lines.
std::string section(std::string_view title, const std::string& lines) {
  return lines.empty() ? "" : text("\n/* {} */\n{}", title, lines);
}

// A symbol that avoids a system header's macro still has its plain name in a program that lacks that header.
// `declaration` declares {1} as another name for {0}.
std::string plain_alias(const std::string& symbol, std::string_view declaration) {
  const std::string plain = symbol.substr(0, symbol.size() - 1);
  if (!symbol.ends_with('_') || system_name(plain) != SystemName::macro) return "";
  return text("#ifndef {0} /* A system header gives this name another meaning, so prefer {1}. */\n{2}\n#endif\n", plain,
              symbol, text(declaration, symbol, plain));
}

// An input, an output or a parameter.
struct PublicArray {
  Type type;
  /// Such as "in_x". Starting with the role keeps it clear of keywords, macros and libm.
  std::string name;
};

class Exporter {
 public:
  Exporter(const GraphData& graph, const std::string& prefix, std::span<const Tensor> examples)
      : graph_(graph), prefix_(prefix), unit_(prefix) {
    const GraphData pure = as_pure_function(graph);
    const std::vector<bool> decides = shape_deciding_inputs(pure);
    std::vector<Tensor> types;
    Pointers inputs, outputs, arenas;
    for (std::size_t i = 0; i < examples.size(); ++i) {
      types.push_back(decides[i] ? examples[i].to(Device()) : make_abstract(examples[i].dtype(), examples[i].shape()));
      inputs.push_back(decides[i] ? fix_input(i, examples[i]) : add_input(i, examples[i]));
    }
    std::vector<std::size_t> updated;
    for (const Parameter& parameter : graph.parameters) {
      if (parameter.update != parameter.value) updated.push_back(types.size());
      types.push_back(make_abstract(parameter.var.dtype(), dims(parameter.var)));
      inputs.push_back(add_parameter(parameter));
    }

    Strings refused;
    const Block block(pure, types, refused, updated);
    if (!refused.empty())
      fail("cannot export as C: these operators are defined by C++ kernels:\n  {}", join(refused, "\n  "));
    for (const Type& type : block.outputs())
      outputs.push_back(add_argument(expose("out", graph.outputs[outputs.size()], type), ""));
    for (const DType dtype : kAllTypes) arenas.push_back(unit_.arena(dtype));
    block.write(unit_, inputs, outputs, arenas);
    for (const Type& arena : block.arenas()) define_arena(arena);
  }

  std::string header() const { return header_with(checksum()); }

  std::string source(const std::string& header_name) const {
    Code locals(1);
    if (unit_.may_fail()) locals.line("{} status;", unit_.symbol("status"));
    for (const std::string& name : argument_names_) {
      if (!unit_.uses(name)) locals.line("(void){};", name);
    }
    return text(kSourceFrame, unit_.symbol("run"), header_name,
                section("Parameters.", parameters_) + section("Constants.", unit_.constants()) +
                    section("Intermediate values, which share memory when their lives do not overlap.", arenas_.str()),
                unit_.functions(), signature(" {"), locals.str(), unit_.body().str(), unit_.symbol("OK"),
                unit_.symbol("H_CHECKSUM"), checksum());
  }

 private:
  std::string header_with(const std::string& checksum) const {
    const std::string ok = unit_.symbol("OK"), status = unit_.symbol("status");
    return text(kHeaderFrame, status, upper_case(prefix_),
                section("Inputs that decide shapes. They are compiled in, and are not arguments.", fixed_.str()) +
                    section("The number of elements in each array.", sizes_.str()) +
                    section("The parameters, which may be read and written between runs.", declarations_.str()),
                arena_bytes_, signature(";"), ok, plain_alias(ok, "  {1} = {0},"),
                plain_alias(status, "typedef {0} {1};"), checksum);
  }

  // The two files are renamed one after the other, and a stale header would give its users the wrong sizes.
  std::string checksum() const {
    std::uint32_t hash = 0x811c9dc5;  // FNV-1a.
    for (const unsigned char byte : header_with("")) hash = (hash ^ byte) * 0x01000193;
    return text("{}u", hash);
  }

  PublicArray expose(std::string_view role, ValueId value, const Type& type) {
    const std::string& user_name = graph_.values[value].name;
    const std::string part = identifier_part(user_name);
    std::string stem = text("{}_{}", role, part.empty() ? "unnamed" : part);
    // An argument must not hide a symbol of a file whose prefix is "in" or "out".
    if (role != "param" && text("{}_", prefix_).starts_with(text("{}_", role))) stem = "the_" + stem;
    std::string name = stem;
    for (int copy = 2; !taken_.insert(upper_case(name)).second; ++copy) name = text("{}_{}", stem, copy);
    sizes_.line("#define {} {} {}", unit_.symbol(upper_case(name) + "_SIZE"), product(type.shape),
                comment(text("\"{}\": {}", user_name, describe(type.dtype, type.shape))));
    return {type, name};
  }

  Pointer add_argument(const PublicArray& array, std::string_view qualifier) {
    const std::int64_t size = product(array.type.shape);
    arguments_.push_back(text("{}{} {}", qualifier, type_name(array.type.dtype),
                              size == 0 ? "*" + array.name : text("{}[{}]", array.name, size)));
    argument_names_.push_back(array.name);
    return {array.name, array.type.dtype};
  }

  Pointer add_input(std::size_t i, const Tensor& example) {
    return add_argument(expose("in", graph_.inputs[i], {example.dtype(), example.shape()}), "const ");
  }

  // Specialising makes it a constant, so nothing reads the pointer.
  Pointer fix_input(std::size_t i, const Tensor& example) {
    const std::string& name = graph_.values[graph_.inputs[i]].name;
    if (is_abstract(example))
      throw NotCompilable(text("cannot export as C: input \"{}\" decides a shape, so it needs an example value", name));
    fixed_.line("{}", comment(text("\"{}\" = {}", name, to_string(example))));
    return {};
  }

  Pointer add_parameter(const Parameter& parameter) {
    const Tensor value = tensor_of(parameter.var).to(Device());
    const std::string name = unit_.symbol(expose("param", parameter.value, {value.dtype(), value.shape()}).name);
    const std::string declaration = text("{} {}", type_name(value.dtype()), name);
    declarations_.line("extern {}[{}];{}", declaration, std::max<std::int64_t>(value.size(), 1),
                       parameter.update == parameter.value ? "" : " /* Each run updates it. */");
    parameters_ += array_definition(declaration, value);
    return {name, value.dtype()};
  }

  void define_arena(const Type& arena) {
    const std::string name = unit_.arena(arena.dtype).name;
    if (!unit_.uses(name)) return;
    const std::int64_t size = std::max<std::int64_t>(arena.shape[0], 1);
    arenas_.line("static {} {}[{}];", type_name(arena.dtype), name, size);
    arena_bytes_ += size * static_cast<std::int64_t>(size_of(arena.dtype));
  }

  std::string signature(const std::string& end) const {
    Code code;
    code.list(text("{} {}(", unit_.symbol("status"), unit_.symbol("run")),
              arguments_.empty() ? Strings{"void"} : arguments_, ")" + end);
    return code.str();
  }

  const GraphData& graph_;
  std::string prefix_;
  Unit unit_;
  /// In capitals, as macros have them.
  std::set<std::string> taken_;
  Strings arguments_, argument_names_;
  Code fixed_, sizes_, declarations_, arenas_;
  std::string parameters_;
  std::int64_t arena_bytes_ = 0;
};

bool starts_with_letter(const std::string& part) { return !part.empty() && part[0] > '9'; }

std::string choose_prefix(const std::string& given, const std::filesystem::path& path) {
  if (given.empty()) {
    const std::string stem = identifier_part(path.stem().string());
    return starts_with_letter(stem) ? stem : identifier_part("model_" + stem);
  }
  if (identifier_part(given) != given || !starts_with_letter(given)) {
    fail("the prefix \"{}\" must be a letter, then at most 47 letters, digits and single underscores between them",
         given);
  }
  return given;
}

// C gives these no meaning, or another one, between the quotes of an #include.
void check_includable(const std::string& name) {
  const bool has_control = std::any_of(name.begin(), name.end(), [](unsigned char c) { return c < ' '; });
  if (has_control || name.find_first_of("\"'\\") != std::string::npos || name.find("??") != std::string::npos)
    fail("C cannot include a header named \"{}\": choose a name without quotes, backslashes or \"??\"", name);
}

}  // namespace
}  // namespace detail::c99

void save_c(const Graph& graph, const std::filesystem::path& path, const CExportOptions& options) {
  using namespace detail;
  if (path.extension() != ".c") fail("the name of a C file must end in .c, but is \"{}\"", path.string());
  const std::filesystem::path header_path = std::filesystem::path(path).replace_extension(".h");
  c99::check_includable(header_path.filename().string());
  if (!options.sizes.empty() && !options.examples.empty()) fail("save_c: give either sizes or examples, not both");
  const std::vector<Tensor> examples =
      options.examples.empty() ? inputs_with_sizes(graph, options.sizes, "cannot export as C") : options.examples;
  check_arguments(data_of(graph), Vars(examples.begin(), examples.end()));

  const c99::Exporter exporter(data_of(graph), c99::choose_prefix(options.prefix, path), examples);
  StagedFile source(resolved(path), exporter.source(header_path.filename().string()));
  StagedFile header(resolved(header_path), exporter.header());
  source.commit();
  header.commit();
}

}  // namespace spool
