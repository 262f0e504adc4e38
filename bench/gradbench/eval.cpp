#include "eval.hpp"

#include <cmath>
#include <limits>
#include <memory>

namespace gradbench {

const Tensor& Input::tensor(const std::string& name, int rank) const {
  const auto field = fields_.find(name);
  if (field == fields_.end() || field->second.rank() != rank) {
    const std::string kind = rank == 0 ? "a number" : "an array of rank " + std::to_string(rank);
    throw spool::Error((name.empty() ? "the input" : "the field '" + name + "'") + " must be " + kind);
  }
  return field->second;
}

std::int64_t Input::count(const std::string& name) const {
  const double value = number(name);
  if (value < 0 || value > std::numeric_limits<std::int32_t>::max() || value != std::floor(value)) {
    throw spool::Error("the field '" + name + "' must be a whole number from 0 to 2147483647");
  }
  return static_cast<std::int64_t>(value);
}

spool::Plan plan_for(const spool::Function& f, const std::vector<Tensor>& arguments) {
  std::vector<spool::Port> ports;
  ports.reserve(arguments.size());
  for (const Tensor& argument : arguments) {
    ports.push_back({"argument" + std::to_string(ports.size()),
                     argument.dtype(),
                     {argument.shape().begin(), argument.shape().end()}});
  }
  return spool::compile(spool::trace(f, ports));
}

void replay(const spool::Plan& plan, spool::Workspace& workspace, const std::vector<Tensor>& arguments,
            std::vector<Tensor>& results) {
  const spool::Status status = plan.run(workspace, arguments, results);
  if (!status.ok()) throw spool::Error(status.message());
}

Evaluation compiled(const spool::Function& f, const std::vector<Tensor>& arguments,
                    const std::vector<std::string>& paths) {
  const spool::Plan plan = plan_for(f, arguments);
  const auto workspace = std::make_shared<spool::Workspace>(plan);
  std::vector<Tensor> results = plan.make_outputs();

  Output output;
  for (std::size_t i = 0; i < paths.size(); ++i) output[paths[i]] = results.at(i);
  return {.run = [=]() mutable { replay(plan, *workspace, arguments, results); },
          .output = [output] { return output; }};
}

Evaluation direct(std::function<Output()> f) {
  const auto last = std::make_shared<Output>();
  return {.run = [last, f = std::move(f)] { *last = f(); }, .output = [last] { return *last; }};
}

}  // namespace gradbench
