// Speaks GradBench's protocol: a JSON message on each line of the standard input, and a line in reply to each.
#include <chrono>
#include <iostream>
#include <nlohmann/json.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

using Json = nlohmann::json;

constexpr std::size_t kMaxInputRank = 8;

void append_numbers(const Json& json, std::span<const std::int64_t> shape, std::vector<double>& numbers) {
  if (shape.empty()) {
    numbers.push_back(json.get<double>());
    return;
  }
  if (!json.is_array() || std::ssize(json) != shape.front()) throw spool::Error("an array's rows differ in length");
  for (const Json& row : json) append_numbers(row, shape.subspan(1), numbers);
}

Tensor tensor_from(const Json& json) {
  spool::Shape shape;
  for (const Json* first = &json; first->is_array(); first = &first->front()) {
    shape.push_back(std::ssize(*first));
    if (shape.size() > kMaxInputRank) throw spool::Error("an array is nested too deeply");
    if (first->empty()) break;
  }
  std::vector<double> numbers;
  append_numbers(json, {shape.data(), shape.size()}, numbers);
  return spool::tensor(numbers, shape);
}

Input input_from(const Json& json) {
  if (!json.is_object()) return Input({{"", tensor_from(json)}});
  std::map<std::string, Tensor> fields;
  for (const auto& field : json.items()) {
    if (field.value().is_number() || field.value().is_array()) fields[field.key()] = tensor_from(field.value());
  }
  return Input(std::move(fields));
}

Json json_from(const Tensor& tensor) {
  const bool real = tensor.dtype() == spool::float64 || tensor.dtype() == spool::float32;
  Json items = real ? Json(tensor.to_vector<double>()) : Json(tensor.to_vector<std::int64_t>());
  if (tensor.rank() == 0) return items.front();
  if (tensor.rank() == 1) return items;
  const spool::Shape row_shape(tensor.shape().begin() + 1, tensor.shape().end());
  Json rows = Json::array();
  for (std::int64_t i = 0; i < tensor.shape()[0]; ++i) {
    rows.push_back(json_from(tensor.sliced(0, i, i + 1).reshaped(row_shape)));
  }
  return rows;
}

template <class Table>
const auto& look_up(const Table& table, const Json& message, const std::string& field) {
  const auto& name = message.at(field).get_ref<const std::string&>();
  const auto entry = table.find(name);
  if (entry == table.end()) throw spool::Error("unknown " + field + " '" + name + "'");
  return entry->second;
}

Json evaluate(const Json& message) {
  const auto& prepare = look_up(look_up(modules(), message, "module"), message, "function");
  const Json& fields = message.at("input");
  const double min_runs = fields.is_object() ? fields.value("min_runs", 1.0) : 1;
  const double min_seconds = fields.is_object() ? fields.value("min_seconds", 0.0) : 0;
  const Input input = input_from(fields);

  Json timings = Json::array();
  const auto timed = [&](const char* name, const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::nanoseconds elapsed = std::chrono::steady_clock::now() - start;
    timings.push_back({{"name", name}, {"nanoseconds", elapsed.count()}});
    return std::chrono::duration<double>(elapsed).count();
  };
  Evaluation evaluation;
  timed("compile", [&] { evaluation = prepare(input); });
  double runs = 0;
  double seconds = 0;
  do {
    seconds += timed("evaluate", evaluation.run);
  } while (++runs < min_runs || seconds < min_seconds);

  Json output;
  for (const auto& [path, tensor] : evaluation.output()) output[Json::json_pointer(path)] = json_from(tensor);
  return {{"success", true}, {"output", std::move(output)}, {"timings", std::move(timings)}};
}

Json answer(const Json& message) {
  const auto& kind = message.at("kind").get_ref<const std::string&>();
  if (kind == "start") return {{"tool", "spool"}};
  if (kind == "evaluate") return evaluate(message);
  if (kind == "define") {
    look_up(modules(), message, "module");
    return {{"success", true}};
  }
  return Json::object();  // Any other kind is only acknowledged.
}

Json reply_to(const std::string& line) {
  Json id;
  Json reply;
  try {
    const Json message = Json::parse(line);
    if (!message.at("id").is_number()) throw spool::Error("a message's id must be a number");
    id = message.at("id");
    reply = answer(message);
  } catch (const std::exception& error) {
    reply = {{"success", false}, {"error", error.what()}};
  }
  reply["id"] = id;
  return reply;
}

}  // namespace
}  // namespace gradbench

int main() try {
  std::ios::sync_with_stdio(false);
  for (std::string line; std::getline(std::cin, line);) {
    // An error can quote bytes that are not UTF-8.
    std::cout << gradbench::reply_to(line).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace) << std::endl;
  }
} catch (const std::exception& error) {
  std::cerr << "spool-gradbench: " << error.what() << '\n';
  return 1;
}
