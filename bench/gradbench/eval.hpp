// What a GradBench eval is written against. JSON and the clock stay in main.cpp.
#pragma once

#include <functional>
#include <map>
#include <spool/function.hpp>
#include <spool/plan.hpp>
#include <string>
#include <vector>

namespace gradbench {

using spool::Tensor;
using spool::Var;
using spool::Vars;

/// The fields of a message's input, as float64 tensors. An input that is not an object is the field "".
class Input {
 public:
  explicit Input(std::map<std::string, Tensor> fields) : fields_(std::move(fields)) {}

  /// These throw if the field is missing or is not of the kind asked for.
  const Tensor& tensor(const std::string& name, int rank) const;
  double number(const std::string& name) const { return tensor(name, 0).item(); }
  /// A whole number that is not negative.
  std::int64_t count(const std::string& name) const;

 private:
  std::map<std::string, Tensor> fields_;
};

/// The tensors of a reply, by their paths in it: "/a/b" is the field b of the field a, and "" is the whole output.
using Output = std::map<std::string, Tensor>;

/// A function that is ready for one input.
struct Evaluation {
  /// Computes the result afresh. Each call is timed as "evaluate".
  std::function<void()> run;
  /// Gives the last result, and is not timed.
  std::function<Output()> output;
};

/// Traces and compiles `f` for arguments like these.
spool::Plan plan_for(const spool::Function& f, const std::vector<Tensor>& arguments);
/// Throws if the plan fails.
void replay(const spool::Plan& plan, spool::Workspace& workspace, const std::vector<Tensor>& arguments,
            std::vector<Tensor>& results);

/// Compiles `f` for `arguments`, so that each run replays the plan. `paths` places the results of `f`.
Evaluation compiled(const spool::Function& f, const std::vector<Tensor>& arguments,
                    const std::vector<std::string>& paths = {""});

/// Calls `f` in each run.
Evaluation direct(std::function<Output()> f);

/// An eval's functions by name. Calling one is timed as "compile".
using Module = std::map<std::string, std::function<Evaluation(const Input&)>>;

/// Every eval by name.
const std::map<std::string, Module>& modules();

}  // namespace gradbench
