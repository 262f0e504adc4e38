#include "kernel/loops.hpp"

#include <functional>

#include "kernel/fold.hpp"
#include "tensor/layout.hpp"

namespace spool::detail::ir {
namespace {

// So many terms are added plainly between two compensated additions, which cost four times as much.
constexpr int kTermsInPart = 32;

bool needs_compensation(DType dtype, std::int64_t terms) { return dtype == float32 && terms > kMaxPlainTerms; }

// Kahan's addition. `excess` is what rounding has added to the total so far.
void add_compensated(const Reference& total, const Reference& excess, const Value& term) {
  const Value before = total, addend = named("addend", term - excess);
  const Value after = named("rounded", before + addend), error = named("error", (after - before) - addend);
  total = after;
  excess = where(isfinite(error), error, 0);
}

}  // namespace

void walk(Builder& code, const char* name, Shape shape, std::vector<Strided> operands, LoopKind kind,
          FunctionRef<void(const Arrays&)> body) {
  if (product(shape) == 0) return;
  Arrays starts;
  std::vector<Shape> strides;
  for (Strided& operand : operands) {
    starts.push_back(operand.array);
    strides.push_back(std::move(operand.strides));
  }
  if (product(shape) == 1) return body(starts);
  merge_axes(shape, strides, 0);
  const std::function<void(std::size_t, const Arrays&)> descend = [&](std::size_t axis, const Arrays& outer) {
    if (axis == shape.size()) return body(outer);
    const auto iteration = [&](const Value& i) {
      Arrays inner;
      for (std::size_t k = 0; k < outer.size(); ++k) inner.push_back(outer[k] + i * strides[k][axis]);
      descend(axis + 1, inner);
    };
    kind == LoopKind::parallel ? code.parallel_loop(name, shape[axis], iteration)
                               : code.loop(name, shape[axis], iteration);
  };
  descend(0, starts);
}

void for_each_index(Builder& code, const char* name, const Shape& shape,
                    FunctionRef<void(std::span<const Value>)> body) {
  std::vector<Value> indices;
  const std::function<void()> descend = [&] {
    if (indices.size() == shape.size()) return body(indices);
    code.loop(name, shape[indices.size()], [&](const Value& i) {
      indices.push_back(i);
      descend();
      indices.pop_back();
    });
  };
  descend();
}

void copy(const Shape& shape, const Strided& from, const Strided& to) {
  walk(to.array.code(), "i", shape, {from, to}, LoopKind::sequential,
       [](const Arrays& at) { *at[1] = cast(*at[0], at[1].dtype()); });
}

void copy(const Array& from, const Array& to, std::int64_t count) {
  to.code().loop("i", count, [&](const Value& i) { to[i] = cast(from[i], to.dtype()); });
}

void fill(const Array& to, std::int64_t count, const Value& value) {
  to.code().loop("i", count, [&](const Value& i) { to[i] = value; });
}

void with_checked_index(const Value& integer, std::int64_t lowest, std::int64_t length, const char* pattern,
                        FunctionRef<void(const Value&)> body) {
  const Value given = cast(integer, int64);
  const Value is_outside = length == 0 ? Value(true) : given < lowest || given >= length;
  if (!given.code().fail_if(is_outside, Status::index_out_of_range, pattern, given, length)) return;
  body(named("chosen", cast(lowest < 0 ? where(given < 0, given + length, given) : given, kIndex)));
}

Sum::Sum(Builder& code, DType dtype, std::int64_t terms, const char* name) : total_(code.variable(name, dtype, 0)) {
  if (!needs_compensation(dtype, terms)) return;
  compensation_.emplace(Compensation{code.variable("excess", dtype, 0), code.variable("part", dtype, 0),
                                     code.variable("terms", kIndex, 0)});
}

void Sum::add(const Value& term) const {
  if (!compensation_) return total_ += term;
  const Compensation& own = *compensation_;
  own.part += term;
  own.count += 1;
  term.code().when(own.count == kTermsInPart, [&] {
    add_compensated(total_, own.excess, own.part);
    own.part = 0;
    own.count = 0;
  });
}

Value Sum::total() const {
  return compensation_ ? total_ + (compensation_->part - compensation_->excess) : Value(total_);
}

ScatteredSums::ScatteredSums(const Array& totals, std::int64_t size, std::int64_t terms) : totals_(totals) {
  if (needs_compensation(totals.dtype(), terms))
    fill(excess_.emplace(totals.code().local("excess", float32, size)), size, 0);
}

void ScatteredSums::add(const Array& place, const Value& term) const {
  if (excess_) return add_compensated(*place, (*excess_)[place - totals_], term);
  *place = place.dtype() == boolean ? *place || term : *place + term;
}

}  // namespace spool::detail::ir
