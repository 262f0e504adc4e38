// Prints the IR as C99 or as CUDA. A Unit is one source file as it grows.
#pragma once

#include <functional>
#include <map>
#include <set>

#include "c/code.hpp"
#include "kernel/ir.hpp"

namespace spool::detail::c99 {

/// All that differs between the languages.
struct Dialect {
  /// What starts the definition of a function or a constant.
  std::string qualifier;
  std::string index_type;
  /// Makes a name of the file's scope from a plain one such as "add_i32" or "OK".
  std::function<std::string(const std::string&)> symbol;
};

/// How the statements of one function meet the code around them.
struct Frame {
  /// By buffer: the pointer for each argument. Locals and constants name themselves.
  Strings arguments;
  /// Whether each argument is instead one element, such as "x.at[lane]".
  bool by_element = false;
  /// The statement that leaves for a failure, from its two numbers. By default it returns the status.
  std::function<std::string(const ir::Failure&, const std::string& first, const std::string& second)> on_failure = {};
  /// Names around the statements that they must not hide.
  Strings reserved = {};
  /// If set, an index from which each parallel loop takes one iteration. See ir::grid_size().
  std::string grid_item = {};
};

class Unit {
 public:
  explicit Unit(Dialect dialect) : dialect_(std::move(dialect)) {}

  std::string symbol(const std::string& name) const { return dialect_.symbol(name); }
  std::string type_name(ir::Type type) const;

  /// Adds a function's statements to `code`, and to this unit whatever they need.
  void print(const ir::Function& function, const Frame& frame, Code& code);

  /// Each of these gives the name of a definition, which it adds unless an equal one is there already.
  /// A function takes its arguments as pointers, and returns a status if it may fail.
  std::string function(const ir::Function& function);
  std::string constant(const ir::Buffer& buffer);
  /// For an integer instruction that C's own operator would leave undefined for some operands.
  std::string integer_helper(ir::Opcode opcode, DType from, DType to);

  const std::string& constants() const { return constants_; }
  const std::string& functions() const { return functions_; }

 private:
  /// Adds `static inline result name(parameters) { return expression; }`.
  std::string helper(const std::string& name, DType result, const std::string& parameters,
                     const std::string& expression, std::string_view remark = {});
  std::string wrapping_helper(DType dtype);

  Dialect dialect_;
  std::string constants_, functions_;
  std::set<std::string> helpers_;
  /// By their contents.
  std::map<std::string, std::string> function_names_;
  std::map<std::pair<DType, std::string_view>, std::string> constant_names_;
  std::vector<std::shared_ptr<const void>> constant_data_;
};

/// For example "INDEX_OUT_OF_RANGE".
std::string status_name(ir::Status status);

}  // namespace spool::detail::c99
