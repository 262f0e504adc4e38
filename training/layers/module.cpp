#include <mutex>
#include <spool/module.hpp>
#include <spool/ops/pointwise.hpp>
#include <spool/ops/random.hpp>
#include <unordered_map>

#include "dispatch/parameters.hpp"
#include "layers/frozen.hpp"
#include "layers/revision.hpp"
#include "runtime/text.hpp"

namespace spool {

// Every part of a model by its full name. A parameter is a part too, so that it can be frozen alone.
struct detail::ModuleTree {
  struct Part {
    bool training = true;
    bool frozen = false;
    /// Not defined() for a part that only holds others.
    Var parameter;
    bool is_state = false;

    bool is_trainable() const { return parameter.defined() && !is_state && !frozen; }
  };

  ModuleTree() = default;
  ModuleTree(const ModuleTree&) = delete;
  ModuleTree& operator=(const ModuleTree&) = delete;
  ~ModuleTree();

  ModuleOptions options;
  std::map<std::string, Part> parts = {{"", Part()}};
  Tensor revision = zeros({}, int64);
};

using namespace detail;

namespace {

using Part = ModuleTree::Part;

// The model of each parameter. An optimiser is given only the parameters, and must still obey freeze().
struct ParameterOwners {
  std::mutex mutex;
  std::unordered_map<const ParameterCell*, const ModuleTree*> trees;
};

ParameterOwners& parameter_owners() {
  // Never destroyed, so that it outlives models in static storage. Making it allocates nothing, and cannot fail.
  alignas(ParameterOwners) static std::byte memory[sizeof(ParameterOwners)];
  static auto* const owners = new (memory) ParameterOwners;
  return *owners;
}

std::string full_name(const std::string& outer, std::string_view inner) {
  return outer.empty() ? std::string(inner) : outer + "." + std::string(inner);
}

bool is_within(const std::string& name, const std::string& outer) {
  return outer.empty() || name == outer || name.starts_with(outer + ".");
}

template <class Map>
std::vector<std::string> names_in(const Map& map) {
  std::vector<std::string> names;
  for (const auto& entry : map) names.push_back(entry.first);
  return names;
}

void set_switch(ModuleTree& tree, const std::string& outer, bool Part::*which, bool value) {
  for (auto& [name, part] : tree.parts) {
    if (is_within(name, outer) && std::exchange(part.*which, value) != value) advance(tree.revision);
  }
}

const Part& read_switches(const ModuleTree& tree, const std::string& name) {
  depend_on(tree.revision);
  return tree.parts.at(name);
}

void add_parameter(ModuleTree& tree, const std::string& name, const Var& initial, bool is_state) {
  Part& part = tree.parts.at(name);
  if (part.parameter.defined()) fail("the model already has a parameter \"{}\": give each layer its own name", name);
  Var added = parameter(initial.value().to(tree.options.device), name);
  const std::lock_guard lock(parameter_owners().mutex);
  parameter_owners().trees[cell_of(added)] = &tree;
  part.parameter = std::move(added);
  part.is_state = is_state;
}

void require_parameters(const Module& part, std::string_view action) {
  if (part.parameters().empty()) fail("{}: the model has no parameters under \"{}\"", action, part.name());
}

}  // namespace

ModuleTree::~ModuleTree() {
  const std::lock_guard lock(parameter_owners().mutex);
  for (const auto& entry : parts) parameter_owners().trees.erase(cell_of(entry.second.parameter));
}

bool detail::is_frozen(const Var& parameter) {
  ParameterOwners& owners = parameter_owners();
  const std::lock_guard lock(owners.mutex);
  const auto owner = owners.trees.find(cell_of(parameter));
  return owner != owners.trees.end() && read_switches(*owner->second, parameter.name()).frozen;
}

Module::Module(const ModuleOptions& options) : tree_(std::make_shared<ModuleTree>()) {
  if (!is_float(options.dtype)) fail("Module: the type is {}, but must be float32 or float64", options.dtype);
  tree_->options = options;
}

Module Module::operator/(std::string_view name) const {
  const std::size_t dot = name.find('.');
  const std::string_view first = name.substr(0, dot);
  if (first.empty()) fail("Module: a part of \"{}\" has an empty name", name_);
  Module inner = *this;
  inner.name_ = full_name(name_, first);
  const Part& outer = tree_->parts.at(name_);
  tree_->parts.try_emplace(inner.name_, Part{.training = outer.training, .frozen = outer.frozen});
  return dot == std::string_view::npos ? inner : inner / name.substr(dot + 1);
}

DType Module::dtype() const { return tree_->options.dtype; }

Device Module::device() const { return tree_->options.device; }

std::map<std::string, Var> Module::parameters() const {
  std::map<std::string, Var> found;
  for (const auto& [name, part] : tree_->parts) {
    if (part.parameter.defined() && is_within(name, name_)) found.emplace(name, part.parameter);
  }
  return found;
}

Vars Module::trainable() const {
  depend_on(tree_->revision);
  Vars found;
  for (const auto& [name, part] : tree_->parts) {
    if (part.is_trainable() && is_within(name, name_)) found.push_back(part.parameter);
  }
  return found;
}

Var Module::parameter(std::string_view name) const {
  const std::string wanted = full_name(name_, name);
  const auto found = tree_->parts.find(wanted);
  if (found == tree_->parts.end() || !found->second.parameter.defined()) {
    fail("the model has no parameter \"{}\"{}", wanted, suggestion(wanted, names_in(parameters())));
  }
  return found->second.parameter;
}

Var Module::operator[](std::string_view name) const {
  const Var value = parameter(name);
  return read_switches(*tree_, value.name()).is_trainable() ? value : stop_gradient(value);
}

std::map<std::string, Tensor> Module::snapshot() const {
  std::map<std::string, Tensor> values;
  for (const auto& [name, entry] : parameters()) values.emplace(name, entry.value().clone());
  return values;
}

void Module::restore(const std::map<std::string, Tensor>& values) const {
  const std::map<std::string, Var> own = parameters();
  for (const auto& [name, value] : values) {
    const auto found = own.find(name);
    if (found == own.end()) fail("restore: there is no parameter \"{}\"{}", name, suggestion(name, names_in(own)));
    const Var& entry = found->second;
    if (value.dtype() != entry.dtype() || value.shape() != entry.shape()) {
      fail("restore: \"{}\" is {} {}, but its parameter is {} {}", name, value.dtype(), value.shape(), entry.dtype(),
           entry.shape());
    }
  }
  for (const auto& entry : own) {
    if (!values.contains(entry.first)) fail("restore: there is no value for \"{}\"", entry.first);
  }
  std::vector<Assignment> assignments;
  for (const auto& [name, entry] : own) assignments.emplace_back(entry, values.at(name));
  assign_all(assignments);
}

void Module::train() const { set_switch(*tree_, name_, &Part::training, true); }

void Module::eval() const { set_switch(*tree_, name_, &Part::training, false); }

bool Module::training() const { return read_switches(*tree_, name_).training; }

void Module::freeze() const {
  require_parameters(*this, "freeze");
  set_switch(*tree_, name_, &Part::frozen, true);
}

void Module::unfreeze() const {
  require_parameters(*this, "unfreeze");
  set_switch(*tree_, name_, &Part::frozen, false);
}

bool Module::frozen() const { return read_switches(*tree_, name_).frozen; }

void Module::add(std::string_view name, const Shape& shape, const Initializer& initializer, Fans fans) const {
  const Module part = *this / name;
  if (!initializer) fail("parameter \"{}\" has no initialiser", part.name_);
  const Var initial = initializer(part.key(), shape, fans);
  if (initial.shape() != shape) {
    fail("parameter \"{}\" has shape {}, but its initialiser gave {}", part.name_, shape, initial.shape());
  }
  add_parameter(*tree_, part.name_, cast(initial, dtype()), /*is_state=*/false);
}

void Module::add_state(std::string_view name, const Var& initial) const {
  add_parameter(*tree_, (*this / name).name_, initial, /*is_state=*/true);
}

// The name's FNV-1a hash, which unlike std::hash is the same everywhere, from a basis that the seed decides.
Var Module::key() const {
  auto hash = static_cast<std::uint64_t>(split_key(tree_->options.seed, 1).item<std::int64_t>());
  for (const char letter : name_) hash = (hash ^ static_cast<unsigned char>(letter)) * 0x100000001B3U;
  return scalar(static_cast<std::int64_t>(hash));
}

}  // namespace spool
