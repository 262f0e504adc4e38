#include <cmath>
#include <nlohmann/json.hpp>

#include "catalogue.hpp"
#include "mutators.hpp"

namespace spool::fuzz {
namespace {

using Tree = nlohmann::json;

constexpr const char* kTypeNames[] = {"float32", "float64", "int32", "int64", "bool"};
constexpr const char* kTensorLists[] = {"inputs", "constants", "parameters"};

void for_each_value(Tree& tree, const std::function<void(Tree&)>& visit) {
  visit(tree);
  if (!tree.is_structured()) return;
  for (Tree& child : tree) for_each_value(child, visit);
}

// Throws if no value passes the test.
Tree& any_value(Tree& tree, Random& random, const std::function<bool(const Tree&)>& test) {
  std::vector<Tree*> found;
  for_each_value(tree, [&](Tree& value) {
    if (test(value)) found.push_back(&value);
  });
  return *found.at(random() % std::max<std::size_t>(found.size(), 1));
}

Tree& any_with(const char* key, Tree& tree, Random& random) {
  return any_value(tree, random, [&](const Tree& value) { return value.contains(key); });
}

// An empty list gains a null.
Tree& any_element(Tree& list, Random& random) { return list[random() % std::max<std::size_t>(list.size(), 1)]; }

Tree odd_float(Random& random) {
  const double x = odd_number(random);
  return std::isfinite(x) ? Tree(x) : Tree(std::isnan(x) ? "NaN" : x > 0 ? "Infinity" : "-Infinity");
}

Tree odd_integers(std::size_t count, Random& random) {
  Tree list = Tree::array();
  while (list.size() < count) list.push_back(odd_integer(random));
  return list;
}

void change_value(Tree& value, Random& random) {
  if (value.is_number_integer()) {
    value = odd_integer(random);
  } else if (value.is_number()) {
    value = odd_float(random);
  } else if (value.is_boolean()) {
    value = value == false;
  } else if (value.is_string()) {
    constexpr std::string_view kLetters = "ijkb.,-> 0\"\\";
    auto& letters = value.get_ref<std::string&>();
    letters.replace(random() % (letters.size() + 1), random() % 2, random() % 2, any_of(kLetters, random));
  } else if (value.is_array() && (value.empty() || one_in(2, random))) {
    const Tree added = value.empty() ? Tree(odd_integer(random)) : any_element(value, random);
    value.insert(value.begin() + random() % (value.size() + 1), added);
  } else if (!value.empty()) {
    value.erase(std::next(value.begin(), random() % value.size()));
  }
}

void change_anything(Tree& tree, Random& random) {
  const auto all = [](const Tree&) { return true; };
  Tree& value = any_value(tree, random, all);
  if (one_in(4, random)) {
    value = Tree(any_value(tree, random, all));
  } else {
    change_value(value, random);
  }
}

// Makes a tensor's data fit its shape and type again, if it is small.
void refit(Tree& tensor) {
  if (!tensor.contains("data")) return;
  double count = 1;
  for (const Tree& size : tensor["shape"]) count *= size.is_number() ? size.get<double>() : -1;
  if (!(count >= 0 && count <= 400)) return;
  const std::string type = tensor["dtype"];
  Tree &old = tensor["data"], data = Tree::array();
  while (data.size() < static_cast<std::size_t>(count)) {
    const Tree x = old.empty() ? Tree(1) : old[data.size() % old.size()];
    const Tree whole = x.is_number_integer() ? x : Tree(data.size() % 2);
    data.push_back(type == "bool" ? Tree(x != 0 && x != false) : type.starts_with("int") || x.is_boolean() ? whole : x);
  }
  old = data;
}

const detail::OpDef& any_operator(Random& random) {
  static const std::vector<const detail::OpDef*> all = detail::catalogue().all();
  const detail::OpDef* op = any_of(all, random);
  return *(op->pointwise ? any_of(all, random) : op);  // The pointwise ones are many, and much alike.
}

void set_attribute(Tree& node, const detail::AttrSpec& spec, Random& random) {
  using detail::AttrKind;
  Tree& value = node["attrs"][spec.name];
  if (spec.kind == AttrKind::flag) value = one_in(2, random);
  if (spec.kind == AttrKind::integer) value = odd_integer(random);
  if (spec.kind == AttrKind::number) value = one_in(2, random) ? odd_float(random) : Tree(odd_integer(random));
  if (spec.kind == AttrKind::integers) value = odd_integers(value.is_array() ? value.size() : random() % 5, random);
  if (!spec.choices.empty()) value = any_of(spec.choices, random);
}

std::string any_name(Tree& graph, Random& random) {
  Tree names = Tree::array();
  for (const char* list : kTensorLists) {
    for (const Tree& tensor : graph.value(list, Tree())) names.push_back(tensor.at("name"));
  }
  for (const Tree& node : graph["nodes"]) names.push_back(node.at("outputs").at(0));
  return any_element(names, random);
}

std::string new_name(Random& random) { return "v" + std::to_string(random() % 10000); }

// An existing value, or a new list of integers.
std::string any_operand(Tree& graph, Random& random) {
  if (!one_in(3, random)) return any_name(graph, random);
  const std::size_t count = random() % 5;
  const Tree shape = count == 1 && one_in(2, random) ? Tree::array() : Tree::array({count});
  graph["constants"].push_back(
      {{"name", new_name(random)}, {"dtype", "int64"}, {"shape", shape}, {"data", odd_integers(count, random)}});
  return graph["constants"].back()["name"];
}

void change_size_everywhere(Tree& tree, Random& random) {
  const Tree old = any_element(any_with("shape", tree, random)["shape"], random);
  const std::int64_t odd = odd_integer(random);
  const Tree size = odd < 0 ? Tree("n" + std::to_string(random() % 8)) : Tree(odd);
  for_each_value(tree, [&](Tree& value) {
    if (!value.contains("shape") || (size.is_string() && value.contains("data"))) return;
    std::replace(value["shape"].begin(), value["shape"].end(), old, size);
    refit(value);
  });
}

// Only a tensor with no elements can have a huge size.
void make_empty_and_huge(Tree& tree, Random& random) {
  Tree& tensor = any_with("shape", tree, random);
  any_element(tensor["shape"], random) = (std::uint64_t{1} << (30 + random() % 34)) - random() % 2;
  any_element(tensor["shape"], random) = 0;
  refit(tensor);
}

void change_shape(Tree& tree, Random& random) {
  Tree& tensor = any_with("shape", tree, random);
  change_anything(tensor["shape"], random);
  refit(tensor);
}

void change_type_everywhere(Tree& tree, Random& random) {
  const Tree old = any_with("shape", tree, random)["dtype"], type = any_of(kTypeNames, random);
  for_each_value(tree, [&](Tree& value) {
    if (!value.contains("shape") || value["dtype"] != old) return;
    value["dtype"] = type;
    refit(value);
  });
}

void change_element(Tree& tree, Random& random) {
  change_value(any_element(any_with("data", tree, random)["data"], random), random);
}

// Inference knows the elements of a constant, a plan those of an input too, and neither those of a parameter.
void change_role(Tree& tree, Random& random) {
  Tree& from = tree.at(any_of(kTensorLists, random));
  const std::size_t index = random() % std::max<std::size_t>(from.size(), 1);
  Tree tensor = from.at(index);
  from.erase(index);
  const std::string_view to = any_of(kTensorLists, random);
  if (to == "inputs") {
    tensor.erase("data");
  } else if (!tensor.contains("data")) {
    tensor["data"] = {0.5, -1.0, 2.0};
  }
  refit(tensor);
  tree[to].push_back(tensor);
}

void change_attribute(Tree& tree, Random& random) {
  Tree& node = any_with("op", tree, random);
  if (node.contains("attrs") && one_in(2, random)) return change_anything(node["attrs"], random);
  const detail::OpDef* op = detail::catalogue().find(node["op"].get<std::string>());
  if (op && !op->attrs.empty()) set_attribute(node, any_of(op->attrs, random), random);
}

void add_node(Tree& tree, Random& random) {
  Tree& graph = any_with("nodes", tree, random);
  const detail::OpDef& op = any_operator(random);
  Tree node{{"op", op.name}, {"inputs", {any_element(graph["outputs"], random)}}};
  const std::size_t inputs = std::min(op.inputs.min + random() % 3, op.inputs.max);
  const std::size_t outputs = std::min(op.outputs.min + random() % 2, op.outputs.max);
  while (node["inputs"].size() < inputs) node["inputs"].push_back(any_operand(graph, random));
  while (node["outputs"].size() < outputs) node["outputs"].push_back(new_name(random));
  for (const detail::AttrSpec& spec : op.attrs) {
    if (spec.required || one_in(4, random)) set_attribute(node, spec, random);
  }
  any_element(graph["outputs"], random) = node["outputs"][0];
  graph["nodes"].push_back(node);
}

void change_operator(Tree& tree, Random& random) { any_with("op", tree, random)["op"] = any_operator(random).name; }

void rewire(Tree& tree, Random& random) {
  Tree& graph = any_with("nodes", tree, random);
  const std::string name = any_operand(graph, random);
  Tree& list = one_in(4, random) ? graph["outputs"] : any_element(graph["nodes"], random)["inputs"];
  (one_in(4, random) ? list[list.size()] : any_element(list, random)) = name;
}

void change_graph(Tree& tree, Random& random) {
  constexpr void (*kChanges[])(Tree&, Random&) = {change_size_everywhere,
                                                  change_size_everywhere,
                                                  make_empty_and_huge,
                                                  change_shape,
                                                  change_type_everywhere,
                                                  change_element,
                                                  change_element,
                                                  change_role,
                                                  change_attribute,
                                                  change_attribute,
                                                  change_attribute,
                                                  add_node,
                                                  add_node,
                                                  change_operator,
                                                  rewire};
  any_of(kChanges, random)(tree, random);
}

// Gives nothing if the text is not JSON, or lacks what the change needs.
std::string changed(std::string_view bytes, const std::function<void(Tree&)>& change) try {
  // Copying and writing a tree recurse.
  if (std::count(bytes.begin(), bytes.end(), '[') + std::count(bytes.begin(), bytes.end(), '{') > 1000) return {};
  Tree tree = Tree::parse(bytes);
  change(tree);
  return tree.dump();
} catch (const std::exception&) {
  return {};
}

}  // namespace

std::string mutate_json(std::string_view bytes, Random& random) {
  return changed(bytes, [&](Tree& tree) { change_anything(tree, random); });
}

std::string mutate_graph(std::string_view bytes, Random& random) {
  return changed(bytes, [&](Tree& tree) { change_graph(tree, random); });
}

std::string cross_graphs(std::string_view first, std::string_view second, Random& random) {
  return changed(first, [&](Tree& tree) {
    Tree other = Tree::parse(changed(second, [](Tree&) {}));
    // An output of the first graph takes the place of the second's first input, and its other names get a prefix.
    const Tree joint = other["inputs"].at(0)["name"], feed = any_element(tree["outputs"], random);
    const std::string prefix = new_name(random);
    const auto rename = [&](Tree& name) { name = name == joint ? feed : Tree(prefix + name.get<std::string>()); };
    other["inputs"].erase(0);
    for (const char* list : kTensorLists) {
      for (Tree& tensor : other[list]) {
        rename(tensor["name"]);
        tree[list].push_back(tensor);
      }
    }
    for (Tree& node : other["nodes"]) {
      for (const char* list : {"inputs", "outputs"}) std::for_each(node[list].begin(), node[list].end(), rename);
      tree["nodes"].push_back(node);
    }
    std::for_each(other["outputs"].begin(), other["outputs"].end(), rename);
    tree["outputs"] = other["outputs"];
  });
}

}  // namespace spool::fuzz
