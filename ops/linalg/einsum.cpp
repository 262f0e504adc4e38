// Einsum, lowered to transposes, sums and matrix products.
#include <map>
#include <spool/ops/linalg.hpp>

#include "core/shapes.hpp"

namespace spool {
namespace detail {
namespace {

// A label is a letter, or a negative number for an axis under an ellipsis, counted from its end.
using Labels = Shape;

struct Term {
  Var value;
  Labels labels;
};

bool contains(const Labels& labels, std::int64_t label) {
  return std::find(labels.begin(), labels.end(), label) != labels.end();
}

std::int64_t axis_of(const Labels& labels, std::int64_t label) {
  return std::find(labels.begin(), labels.end(), label) - labels.begin();
}

template <class Keep>
Labels filtered(const Labels& labels, Keep keep) {
  Labels kept;
  std::copy_if(labels.begin(), labels.end(), std::back_inserter(kept), keep);
  return kept;
}

Labels parse_labels(const Call& call, std::string_view written, std::int64_t hidden) {
  Labels labels;
  const std::size_t dots = written.find("...");
  for (std::size_t i = 0; i < written.size(); ++i) {
    if (i == dots) {
      labels = concatenated(labels, axis_range(-hidden, 0));
      i += 2;
      continue;
    }
    const bool letter = (written[i] >= 'a' && written[i] <= 'z') || (written[i] >= 'A' && written[i] <= 'Z');
    call.require(letter, "\"{}\" may hold only letters and one ...", written);
    labels.push_back(written[i]);
  }
  return labels;
}

struct Equation {
  explicit Equation(const Call& call) {
    std::string written = call.text("equation");
    std::erase(written, ' ');
    const std::size_t arrow = written.find("->");
    std::string_view rest = std::string_view(written).substr(0, arrow);
    const auto commas = static_cast<std::size_t>(std::count(rest.begin(), rest.end(), ','));
    call.require(commas + 1 == call.size(), "\"{}\" has {} terms for {} inputs", written, commas + 1, call.size());
    std::int64_t max_hidden = 0;
    std::map<std::int64_t, std::pair<int, Dim>> letters;  // The uses and the size of each.
    for (std::size_t i = 0; i < call.size(); ++i) {
      const std::string_view own = rest.substr(0, rest.find(','));
      rest.remove_prefix(std::min(own.size() + 1, rest.size()));
      const std::int64_t hidden = own.find("...") == std::string_view::npos ? 0 : call.rank(i) - (std::ssize(own) - 3);
      terms.push_back({call[i], parse_labels(call, own, hidden)});
      call.require(std::ssize(terms[i].labels) == call.rank(i), "\"{}\" does not fit input {} of shape {}", own, i,
                   call.shape(i));
      max_hidden = std::max(max_hidden, hidden);
      for (std::int64_t axis = 0; axis < call.rank(i); ++axis) {
        const std::int64_t label = terms[i].labels[axis];
        if (label < 0) continue;
        const Dim given = call.shape(i)[axis];
        auto& [uses, size] = letters.try_emplace(label, 0, given).first->second;
        // A size of 1 broadcasts against other inputs, but a diagonal is square.
        const std::int64_t first = axis_of(terms[i].labels, label);
        const bool broadcasts = first == axis && (size == 1 || given == 1);
        const Dim other = first == axis ? size : call.shape(i)[first];
        call.require(broadcasts || may_equal(other, given), "index {} has sizes {} and {}",
                     std::string(1, static_cast<char>(label)), other, given);
        if (size == 1) size = given;
        ++uses;
      }
    }
    // An input that broadcasts along an index does not depend on it.
    for (Term& term : terms) {
      for (std::int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
        const std::int64_t label = term.labels[axis];
        if (label < 0 || dims(term.value)[axis] != 1 || letters.at(label).second == 1) continue;
        term.value = sum(term.value, {axis});
        term.labels.erase(term.labels.begin() + axis);
      }
    }
    if (arrow == std::string::npos) {
      output = axis_range(-max_hidden, 0);
      for (const auto& [label, use] : letters) {
        if (use.first == 1) output.push_back(label);
      }
      return;
    }
    output = parse_labels(call, std::string_view(written).substr(arrow + 2), max_hidden);
    call.require(max_hidden == 0 || contains(output, -1), "the output of \"{}\" needs an ellipsis", written);
    for (const std::int64_t label : output) {
      call.require((label < 0 || letters.contains(label)) && std::count(output.begin(), output.end(), label) == 1,
                   "each output index of \"{}\" must be an input's, and appear once", written);
    }
  }

  std::vector<Term> terms;
  Labels output;
};

// Takes diagonals over repeated labels, and sums over those that are not needed.
Term simplified(Term term, const Labels& needed) {
  for (std::int64_t axis = std::ssize(term.labels) - 1; axis >= 0; --axis) {
    const std::int64_t first = axis_of(term.labels, term.labels[axis]);
    if (first == axis && contains(needed, term.labels[axis])) continue;
    if (first != axis) term.value = where(positions(term.value, first) == positions(term.value, axis), term.value, 0);
    term.value = sum(term.value, {axis});
    term.labels.erase(term.labels.begin() + axis);
  }
  return term;
}

Var arranged(const Term& term, const Labels& labels) {
  if (labels == term.labels) return term.value;
  Axes order;
  for (const std::int64_t label : labels) order.push_back(axis_of(term.labels, label));
  return transpose(term.value, order);
}

Term contracted(const Term& a, const Term& b, const Labels& needed) {
  const Labels shared = filtered(a.labels, [&](std::int64_t label) { return contains(b.labels, label); });
  const Labels batch = filtered(shared, [&](std::int64_t label) { return contains(needed, label); });
  const Labels inner = filtered(shared, [&](std::int64_t label) { return !contains(needed, label); });
  const auto is_own = [&](std::int64_t label) { return !contains(shared, label); };
  const Labels rows = filtered(a.labels, is_own);
  const Labels columns = filtered(b.labels, is_own);
  const Var left = arranged(a, concatenated(concatenated(batch, rows), inner));
  const Var right = arranged(b, concatenated(concatenated(batch, inner), columns));
  const int lead = static_cast<int>(batch.size());
  const int left_cut = lead + static_cast<int>(rows.size());
  const int right_cut = lead + static_cast<int>(inner.size());
  const auto as_matrices = [&](const Var& x, int cut) {
    return reshape(x, {shape_of(x, 0, lead), extent(x, lead, cut), extent(x, cut, x.rank())});
  };
  const Var products = matmul(as_matrices(left, left_cut), as_matrices(right, right_cut));
  return {reshape(products, {shape_of(products, 0, lead), shape_of(left, lead, left_cut), shape_of(right, right_cut)}),
          concatenated(concatenated(batch, rows), columns)};
}

Vars lower_einsum(const Call& call) {
  const Equation equation(call);
  std::map<std::int64_t, std::size_t> last_terms;
  for (std::size_t i = 0; i < call.size(); ++i) {
    for (const std::int64_t label : equation.terms[i].labels) last_terms[label] = i;
  }
  const auto needed_from = [&](std::size_t first) {
    Labels needed = equation.output;
    for (const auto& [label, last] : last_terms) {
      if (last >= first) needed.push_back(label);
    }
    return needed;
  };
  Term result = simplified(equation.terms[0], needed_from(1));
  for (std::size_t i = 1; i < call.size(); ++i) {
    const Labels later = needed_from(i + 1);
    result = contracted(result, simplified(equation.terms[i], concatenated(later, result.labels)), later);
  }
  return {arranged(result, equation.output)};
}

}  // namespace

OpList einsum_operators() {
  return {{.name = "Einsum",
           .doc = "A sum of products in Einstein's notation, contracted from left to right.",
           .signature = "X0, …",
           .inputs = {1, Arity::kAny},
           .types = kNumeric,
           .attrs = {required_attr("equation", AttrKind::text)},
           .lower = lower_einsum}};
}

}  // namespace detail

Var einsum(std::string_view equation, const Operands& values) {
  return detail::builtin<"Einsum">()(detail::vars_of(values), {{"equation", std::string(equation)}});
}

}  // namespace spool
