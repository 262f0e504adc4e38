// The two files: the names that a caller sees, and the frame around the steps.
#include <spool/c_export.hpp>

#include "block.hpp"
#include "c/spelling.hpp"
#include "c/unit.hpp"
#include "files/atomic_write.hpp"
#include "graph/replay.hpp"
#include "loops/simplify.hpp"
#include "passes/specialize.hpp"
#include "plan/program.hpp"
#include "system_names.hpp"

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
  {1}_NO_CONVERGENCE = 5,
  {1}_CHECK_FAILED = 6
}} {0};
{7}{2}
/* The memory for intermediate values. It needs no initialising, and carries nothing from one run to the next. */
#define {1}_ARENA_BYTES {3}
{9}
/* Runs the graph. No output may overlap another argument or a parameter. A run that fails leaves the outputs
   unspecified and the parameters as they were. Its work memory is static, so only one run may be under way at a time. */
{4}
/* The same in the caller's work memory. Runs that each have their own may overlap, unless they update parameters. */
{10}
/* The C file checks by this that the header is its own. */
#define {1}_H_CHECKSUM {8}

#ifdef __cplusplus
}}
#endif

#endif
)";

constexpr std::string_view kSourceFrame =
    R"(/* A graph at fixed sizes, exported by spool. The steps are listed in order in {0}, near the end. */
#include "{1}"

#include <float.h>
#include <math.h>

#if defined(__FAST_MATH__) || (defined(__FINITE_MATH_ONLY__) && __FINITE_MATH_ONLY__)
#error "This file needs IEEE arithmetic, for NaNs, infinities and long sums. Compile it without -ffast-math."
#endif
#if !defined({7}) || {7} != {8}
#error "This file and its header come from different exports. Export the graph again."
#endif
{2}{3}
{4}{5}}}

{6}}}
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

// The name with the prefix, which is in capitals if the name is. One that the system's headers have gets a final _.
std::string prefixed(const std::string& prefix, const std::string& name) {
  const std::string plain = text("{}_{}", name == upper_case(name) ? upper_case(prefix) : prefix, name);
  return system_name(plain) == SystemName::none ? plain : plain + '_';
}

class Exporter {
 public:
  Exporter(const GraphData& graph, const std::string& prefix, std::span<const Tensor> examples)
      : graph_(graph),
        prefix_(prefix),
        unit_({.qualifier = "static", .index_type = "int32_t", .symbol = std::bind_front(prefixed, prefix)}) {
    const GraphData pure = as_pure_function(graph);
    const std::vector<bool> decides = shape_deciding_inputs(pure);
    std::vector<Tensor> types;
    ir::Arrays inputs, outputs, arenas;
    refuse_narrow_types(graph);
    for (std::size_t i = 0; i < examples.size(); ++i) {
      types.push_back(decides[i] ? examples[i].to(Device()) : make_abstract(examples[i].dtype(), examples[i].shape()));
      inputs.push_back(array(decides[i] ? fix_input(i, examples[i]) : add_input(i, examples[i]), examples[i].dtype()));
    }
    std::vector<std::size_t> updated;
    for (const Parameter& parameter : graph.parameters) {
      if (parameter.update != parameter.value) updated.push_back(types.size());
      types.push_back(make_abstract(parameter.var.dtype(), dims(parameter.var)));
      inputs.push_back(array(add_parameter(parameter), parameter.var.dtype()));
    }

    GraphData specialized = specialize(pure, types);
    simplify_loops(specialized);
    for (const ValueId output : graph.outputs) {
      const Tensor& type = specialized.type(specialized.outputs[outputs.size()]);
      outputs.push_back(array(add_argument(expose("out", output, {type.dtype(), type.shape()}), ""), type.dtype()));
    }
    Strings refused;
    const Block block(std::move(specialized), refused, updated);
    if (!refused.empty())
      fail("cannot export as C: these operators are defined by C++ kernels:\n  {}", join(refused, "\n  "));
    for (const DType dtype : kComputeTypes) arenas.push_back(array(arena_name(dtype), dtype));
    block.emit(code_, inputs, outputs, arenas);
    print_steps(std::move(code_).finish("run"));
    define_work(block);
  }

  std::string header() const { return header_with(checksum()); }

  std::string source(const std::string& header_name) const {
    Code forward(1);
    forward.line("static {} work;", unit_.symbol("work"));
    Strings arguments = {"&work"};
    arguments.insert(arguments.end(), argument_names_.begin(), argument_names_.end());
    forward.list(text("return {}(", unit_.symbol("run_with")), arguments, ");");
    return text(kSourceFrame, unit_.symbol("run_with"), header_name,
                section("Parameters.", parameters_) + section("Constants.", unit_.constants()), unit_.functions(),
                signature(true, " {"), steps_.str(), signature(false, " {") + forward.str(), unit_.symbol("H_CHECKSUM"),
                checksum());
  }

 private:
  std::string header_with(const std::string& checksum) const {
    const std::string ok = unit_.symbol("OK"), status = unit_.symbol("status");
    return text(kHeaderFrame, status, upper_case(prefix_),
                section("Inputs that decide shapes. They are compiled in, and are not arguments.", fixed_.str()) +
                    section("The number of elements in each array.", sizes_.str()) +
                    section("The parameters, which may be read and written between runs.", declarations_.str()),
                arena_bytes_, signature(false, ";"), ok, plain_alias(ok, "  {1} = {0},"),
                plain_alias(status, "typedef {0} {1};"), checksum, work_.str(), signature(true, ";"));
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

  // To the IR, everything that the steps are given is an output, since parameters and arenas are written too.
  ir::Array array(std::string name, DType dtype) {
    array_names_.push_back(std::move(name));
    return code_.output(array_names_.size() - 1, dtype);
  }

  // These four give the array's name in C.
  std::string add_argument(const PublicArray& array, std::string_view qualifier) {
    const std::int64_t size = product(array.type.shape);
    arguments_.push_back(text("{}{} {}", qualifier, type_name(array.type.dtype),
                              size == 0 ? "*" + array.name : text("{}[{}]", array.name, size)));
    return argument_names_.emplace_back(array.name);
  }

  std::string add_input(std::size_t i, const Tensor& example) {
    return add_argument(expose("in", graph_.inputs[i], {example.dtype(), example.shape()}), "const ");
  }

  // Specialising makes it a constant, so nothing reads it.
  std::string fix_input(std::size_t i, const Tensor& example) {
    const std::string& name = graph_.values[graph_.inputs[i]].name;
    if (is_abstract(example))
      throw NotCompilable(text("cannot export as C: input \"{}\" decides a shape, so it needs an example value", name));
    fixed_.line("{}", comment(text("\"{}\" = {}", name, to_string(example))));
    return {};
  }

  std::string add_parameter(const Parameter& parameter) {
    const Tensor value = tensor_of(parameter.var).to(Device()).contiguous();
    std::string name = unit_.symbol(expose("param", parameter.value, {value.dtype(), value.shape()}).name);
    const std::string declaration = text("{} {}", type_name(value.dtype()), name);
    declarations_.line("extern {}[{}];{}", declaration, std::max<std::int64_t>(value.size(), 1),
                       parameter.update == parameter.value ? "" : " /* Each run updates it. */");
    parameters_ += array_definition(declaration, value.dtype(), elements<void>(value), value.size());
    return name;
  }

  static std::string member_name(DType dtype) { return type_tag(dtype) + "_values"; }
  static std::string arena_name(DType dtype) { return "work->" + member_name(dtype); }

  void print_steps(const ir::Function& run) {
    Frame frame;
    for (const ir::Buffer& buffer : run.buffers)
      frame.arguments.push_back(buffer.is_argument() ? array_names_[buffer.position] : "");
    used_ = {frame.arguments.begin(), frame.arguments.end()};
    for (const std::string& name : argument_names_) {
      if (!used_.contains(name)) steps_.line("(void){};", name);
    }
    if (std::ranges::none_of(kComputeTypes, [&](DType dtype) { return used_.contains(arena_name(dtype)); }))
      steps_.line("(void)work;");
    unit_.print(run, frame, steps_);
    steps_.line("return {};", unit_.symbol("OK"));
  }

  // The widest type comes first, so that there is no padding between the arrays.
  void define_work(const Block& block) {
    auto types = kComputeTypes;
    std::ranges::stable_sort(types, std::greater(), size_of);
    work_.line("typedef struct {{");
    for (const DType dtype : types) {
      if (!used_.contains(arena_name(dtype))) continue;
      const std::int64_t size = std::max<std::int64_t>(block.arena_size(dtype), 1);
      work_.line("  {} {}[{}];", type_name(dtype), member_name(dtype), size);
      arena_bytes_ += size * static_cast<std::int64_t>(size_of(dtype));
    }
    if (arena_bytes_ == 0) work_.line("  char unused; /* C has no empty structs. */");
    work_.line("}} {};", unit_.symbol("work"));
  }

  std::string signature(bool takes_work, const std::string& end) const {
    Strings parameters = arguments_;
    if (takes_work) parameters.insert(parameters.begin(), unit_.symbol("work") + " *work");
    Code code;
    code.list(text("{} {}(", unit_.symbol("status"), unit_.symbol(takes_work ? "run_with" : "run")),
              parameters.empty() ? Strings{"void"} : parameters, ")" + end);
    return code.str();
  }

  const GraphData& graph_;
  std::string prefix_;
  Unit unit_;
  ir::Builder code_{{}};
  /// By position in `code_`, and those that its steps use.
  Strings array_names_;
  std::set<std::string> used_;
  /// In capitals, as macros have them.
  std::set<std::string> taken_;
  Strings arguments_, argument_names_;
  Code fixed_, sizes_, declarations_, work_, steps_{1};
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
