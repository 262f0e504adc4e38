#include "bands/scores.hpp"

#include "core/builtins.hpp"

namespace spool::detail {
namespace {

// With fewer elements in a matrix or in all of them, starting a kernel for each would cost more than the cache saves.
constexpr Dim kMinMatrixSize = 256, kMinScores = 1 << 14, kMinRows = 8;
// A smaller mask is computed once for all heads and layers, and stored.
constexpr Dim kMinBandedMaskSize = 1 << 19;
// Up to this many keys, the weights are kept for the reverse pass and not computed again. That is still linear in the
// number of queries.
constexpr Dim kMaxStoredColumns = 256;
// One gives the scores, and one their cotangent. Any more would belong to other layers.
constexpr int kMaxProducts = 2;
constexpr int kMaxScoreChain = 32;

bool works_along_rows(const Node& node) {
  return is_builtin<"Softmax", "SoftmaxGradient", "CrossEntropyGradient">(*node.op);
}

bool draws_uniform_numbers(const Node& node, const ViewIndex& index) {
  return is_builtin<"Random">(*node.op) && index.shape(node.inputs[0]).empty() &&
         Call{*node.op, {}, node.attrs}.text("distribution") == "uniform";
}

}  // namespace

bool is_product(const Node& node) { return is_builtin<"MatMul", "NarrowMatMul">(*node.op); }

Scores::Scores(const Node& anchor, const ViewIndex& index, const std::set<const Node*>& claimed)
    : index_(index),
      claimed_(claimed),
      is_flat_(is_builtin<"CrossEntropy">(*anchor.op)),
      whole_(matrices_of(index.shape(anchor.inputs[0]))) {}

Matrices Scores::matrices_of(const Shape& shape) const {
  if (shape.size() < 2) return {{}, 1, shape.empty() ? 1 : shape[0]};
  if (is_flat_) return {{}, product(shape, 0, shape.size() - 1), shape.back()};
  return {part(shape, 0, shape.size() - 2), shape[shape.size() - 2], shape.back()};
}

// A band of attention's scores stays in the cache. Each band of logits reads all of a large matrix, so it is taller.
BandBody Scores::empty_body() const {
  const Dim most =
      is_flat_ ? std::max<Dim>((1 << 22) / whole_.columns, 128) : std::max<Dim>((1 << 15) / whole_.columns, 96);
  const Dim bands = (whole_.rows + most - 1) / most;
  return {product(whole_.batch), whole_.rows, whole_.columns, (whole_.rows + bands - 1) / bands};
}

bool Scores::has_whole_matrices(const Shape& shape) const {
  const Matrices own = matrices_of(shape);
  return own.rows == whole_.rows && own.columns == whole_.columns;
}

std::optional<Scores::Reading> Scores::reading_of(ValueId view) const {
  const Shape& shape = index_.shape(view);
  const Layout& layout = index_.layouts[view];
  if (shape.size() < 2) return std::nullopt;
  const std::size_t lead = is_flat_ ? 0 : shape.size() - 2;
  const Shape sizes = part(shape, lead, shape.size()), steps = part(layout.strides, lead, shape.size());
  const bool is_transposed = sizes == Shape{whole_.columns, whole_.rows} && steps == Shape{1, whole_.columns};
  if (!is_transposed && !(has_whole_matrices(shape) && is_contiguous(sizes, steps))) return std::nullopt;
  Reading reading{is_transposed, {}};
  for (Dim matrix = 0; matrix < product(shape, 0, lead); ++matrix) {
    const std::int64_t offset = layout.offset + offset_at(matrix, shape, layout.strides, lead);
    if (offset % (whole_.rows * whole_.columns) != 0) return std::nullopt;
    reading.matrices.push_back(offset / (whole_.rows * whole_.columns));
  }
  return reading;
}

bool Scores::is_read_plainly(ValueId view) const {
  const std::optional<Reading> reading = reading_of(view);
  return reading && !reading->is_transposed;
}

bool Scores::computes(ValueId input) const {
  const ValueId base = index_.bases[input];
  return values.contains(base) || (masks.contains(base) && is_read_plainly(input));
}

// Whether a node gives whole matrices, each band of which needs only the same band of its inputs.
bool Scores::fits_a_band(const Node& node) const {
  if (claimed_.contains(&node) || !has_whole_matrices(index_.shape(node.first_output))) return false;
  if (is_product(node)) return !is_flat_ || index_.shape(node.inputs[1]).size() == 2;
  if (!node.op->pointwise) return works_along_rows(node) || draws_uniform_numbers(node, index_);
  return std::ranges::all_of(node.inputs, [&](ValueId input) {
    const Dim rows = matrices_of(index_.shape(input)).rows;
    return rows == 1 || rows == whole_.rows;
  });
}

// What a band would compute a value from, going back through pointwise operators.
Scores::Source Scores::source_of(ValueId id, int depth) {
  const ValueId base = index_.bases[id];
  const Node* node = index_.producers[base];
  if (!node || !fits_a_band(*node) || works_along_rows(*node) || !is_read_plainly(id) || depth > kMaxScoreChain)
    return Source::outside;
  if (const auto known = sources_.find(base); known != sources_.end()) return known->second;
  const bool has_all = index_.graph.type(base).size() == product(whole_.batch) * whole_.rows * whole_.columns;
  bool has_product = is_product(*node), reads_large_value = false;
  for (const ValueId input : std::span(node->inputs).first(node->op->pointwise ? node->inputs.size() : 0)) {
    const Source source = source_of(input, depth + 1);
    const ValueId own = index_.bases[input];
    has_product = has_product || source == Source::product;
    reads_large_value = reads_large_value || (source == Source::outside && index_.producers[own] &&
                                              index_.graph.type(own).size() >= whole_.rows * whole_.columns);
  }
  const bool is_large_mask = !reads_large_value && whole_.rows * whole_.columns >= kMinBandedMaskSize;
  return sources_[base] = has_product     ? (has_all ? Source::product : Source::outside)
                          : is_large_mask ? Source::mask
                                          : Source::outside;
}

// Adds what bands can compute of a node's inputs. Returns whether any of them are scores.
bool Scores::take_inputs(const Node& node) {
  bool reads_scores = false;
  for (const ValueId input : node.inputs) {
    const ValueId base = index_.bases[input];
    const Source source = values.contains(base) || masks.contains(base) ? Source::outside : source_of(input, 0);
    const Node* producer = index_.producers[base];
    if (source == Source::mask) {
      masks.insert(base);
      if (producer->op->pointwise) take_inputs(*producer);
    } else if (source == Source::product && is_product(*producer)) {
      const auto is_scores = [&](ValueId id) { return values.contains(index_.bases[id]); };
      if (products_ < kMaxProducts && std::ranges::none_of(producer->inputs, is_scores))
        ++products_, values.insert(base);
    } else if (source == Source::product && take_inputs(*producer)) {
      values.insert(base);
    }
    reads_scores = reads_scores || values.contains(base);
  }
  return reads_scores;
}

bool Scores::is_sink(const Node& node) const {
  if (claimed_.contains(&node) || values.contains(node.first_output)) return false;
  const auto is_scores = [&](ValueId id) { return values.contains(index_.bases[id]); };
  if (std::ranges::count_if(node.inputs, is_scores) != 1) return false;
  const ValueId input = *std::ranges::find_if(node.inputs, is_scores);
  const std::optional<Reading> reading = reading_of(input);
  const Shape& result = index_.shape(node.first_output);
  if (!reading || product(result) == 0) return false;
  if (is_builtin<"CrossEntropy">(*node.op)) return is_flat_ && !reading->is_transposed;
  // This is the gradient of a bias.
  if (is_builtin<"ExpandGradient">(*node.op))
    return is_flat_ && !reading->is_transposed && product(result) == whole_.columns && result.back() == whole_.columns;
  if (!is_product(node) || product(matrices_of(result).batch) != product(whole_.batch)) return false;
  if (input == node.inputs[0] && !reading->is_transposed) return !is_flat_ || index_.shape(node.inputs[1]).size() == 2;
  // Any other product sums over the rows.
  return is_builtin<"MatMul">(*node.op) && reading->is_transposed == (input == node.inputs[0]) &&
         (!is_flat_ || result.size() == 2);
}

// Ids grow along the graph, and taking a reader may add values before it, so this goes on until all have been seen.
void Scores::follow_readers() {
  for (std::set<ValueId> seen; seen.size() < values.size();) {
    const ValueId value = *std::ranges::find_if(values, [&](ValueId id) { return !seen.contains(id); });
    seen.insert(value);
    for (const Node* reader : index_.readers[value]) {
      const bool continues = fits_a_band(*reader) && !is_product(*reader) && !is_builtin<"Softmax">(*reader->op) &&
                             product(matrices_of(index_.shape(reader->first_output)).batch) == product(whole_.batch) &&
                             (is_flat_ || !is_builtin<"CrossEntropyGradient">(*reader->op));
      if (continues &&
          is_read_plainly(*std::ranges::find(reader->inputs, value, [&](ValueId id) { return index_.bases[id]; })) &&
          values.insert(reader->first_output).second)
        take_inputs(*reader);
    }
  }
}

std::optional<Scores> Scores::around(const Node& anchor, const ViewIndex& index, const std::set<const Node*>& claimed) {
  Scores scores(anchor, index, claimed);
  const Dim size = scores.whole_.rows * scores.whole_.columns;
  if (size < kMinMatrixSize || size * product(scores.whole_.batch) < kMinScores || scores.whole_.rows < kMinRows ||
      scores.whole_.columns < 2 || claimed.contains(&anchor))
    return std::nullopt;
  if ((scores.is_flat_ && scores.empty_body().band_rows == scores.whole_.rows) || !scores.take_inputs(anchor))
    return std::nullopt;
  if (!scores.is_flat_) scores.values.insert(anchor.first_output);
  scores.follow_readers();

  for (const ValueId value : scores.values) {
    // A band cannot compute a node that reads scores in any other way than row by row.
    const Node& producer = *index.producers[value];
    const auto is_misread = [&](ValueId id) {
      return scores.values.contains(index.bases[id]) && (is_product(producer) || !scores.is_read_plainly(id));
    };
    if (std::ranges::any_of(producer.inputs, is_misread)) return std::nullopt;
    if (index.is_output[value]) scores.stored.insert(value);
    for (const Node* reader : index.readers[value]) {
      if (scores.is_sink(*reader)) {
        scores.sinks.insert(reader);
      } else if (!scores.values.contains(reader->first_output)) {
        scores.stored.insert(value);
      } else if (value == anchor.first_output && is_builtin<"SoftmaxGradient">(*reader->op) &&
                 scores.whole_.columns <= kMaxStoredColumns) {
        scores.stored.insert(value);
      }
    }
  }
  return scores.sinks.empty() ? std::nullopt : std::optional(std::move(scores));
}

}  // namespace spool::detail
