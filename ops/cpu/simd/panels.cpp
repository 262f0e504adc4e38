// Panels of a sparse Cholesky factor. A tile of products stays in registers and is added straight to its place in the
// panel, so a small update needs neither packing nor a buffer.
#include "cpu/kernel_table.hpp"
#include "cpu/simd/tile.hpp"

namespace spool::detail::SPOOL_ISA {
namespace {

using L = Lanes<double>;
constexpr Index kLanes = L::kCount;
constexpr int kRows = 4;
constexpr int kRegisters = 3;
/// Whether there are registers for strips of six and of nine rows, the usual sizes of a pose and of a camera.
constexpr bool kHasTallStrips = kVectorRegisters >= 32;
/// A solve reads the factor once, in the order of its memory or the reverse, and fetches this many numbers ahead.
constexpr Index kAhead = 512;

// Adds the products of `Rows` columns of the source, from `left` on, with up to `Registers` registers of others.
template <int Rows, int Registers>
SPOOL_INLINE void update_tile(const PanelUpdate& update, const double* left, const double* right, double* target,
                              Index length) {
  const Index step = update.source_width, width = update.width;
  Tile<double, Rows, Registers> tile;
  for (Index p = update.source_rows; p > 0; --p, left += step, right += step)
    tile.add_outer_product([&](int i) { return left[i]; }, right);
  const L sign = update.sign;
  const Mask<double> last = Mask<double>::first(length - (Registers - 1) * kLanes);
  tile.each([&](int i, int j, L& sum) {
    double* const place = target + i * width + j * kLanes;
    (L::load(place) + sign * (j == Registers - 1 ? where(last, sum, L(0)) : sum)).store(place);
  });
}

// Updates the rows of the panel that start `offset` into the run `first`.
template <int Rows>
[[gnu::flatten]] void update_rows(const PanelUpdate& update, const ColumnRun* first, Index offset) {
  const double* const left = update.source + first->source + offset;
  double* const row = update.panel + (first->target + offset) * update.width;
  for (const ColumnRun *run = first, *end = update.runs + update.run_count; run != end; ++run, offset = 0) {
    const double* right = update.source + run->source + offset;
    double* target = row + run->target + offset;
    Index length = run->length - offset;
    constexpr int kWidest = Rows > 8 ? 2 : kRegisters;
    for (; length > (kWidest - 1) * kLanes; length -= kWidest * kLanes) {
      update_tile<Rows, kWidest>(update, left, right, target, length);
      right += kWidest * kLanes;
      target += kWidest * kLanes;
    }
    if (kWidest > 2 && length > kLanes) {
      update_tile<Rows, 2>(update, left, right, target, length);
    } else if (length > 0) {
      update_tile<Rows, 1>(update, left, right, target, length);
    }
  }
}

// Strips of three beat a last one of one or two rows, which cannot keep the multipliers busy.
constexpr Index next_strip(Index left) {
  if (kHasTallStrips && (left == 6 || left >= 9)) return left == 9 ? 9 : 6;
  return left == 5 || left == 6 || left == 9 ? 3 : smaller(left, kRows);
}

void update_panel(const PanelUpdate& update) {
  for (const ColumnRun *run = update.runs, *end = run + update.run_count; run != end && run->target < update.rows;
       ++run) {
    const Index count = smaller(run->length, update.rows - run->target);
    for (Index offset = 0, rows = 0; offset < count; offset += rows) {
      rows = next_strip(count - offset);
      if constexpr (kHasTallStrips) {
        if (rows == 9) update_rows<9>(update, run, offset);
        if (rows == 6) update_rows<6>(update, run, offset);
      }
      if (rows == kRows) update_rows<kRows>(update, run, offset);
      if (rows == 3) update_rows<3>(update, run, offset);
      if (rows == 2) update_rows<2>(update, run, offset);
      if (rows == 1) update_rows<1>(update, run, offset);
    }
  }
}

// Each strip of rows takes the updates of all those above it at once, and is then factorised row by row.
bool factorize_panel(double* panel, Index rows, Index width) {
  for (Index first = 0; first < rows; first += kRows) {
    const Index count = smaller(kRows, rows - first), length = width - first;
    double* const strip = panel + first * width + first;
    const ColumnRun run{0, 0, static_cast<std::int32_t>(length)};
    if (first > 0) update_panel({panel + first, first, width, -1, &run, 1, strip, count, width});
    for (Index i = 0; i < count; ++i) {
      double* const row = strip + i * width;
      double pivot = row[i], factors[kRows] = {};
      for (Index p = 0; p < i; ++p) {
        factors[p] = strip[p * width + i];
        pivot -= factors[p] * factors[p];
      }
      if (!(pivot > 0 && pivot < __builtin_inf())) return false;
      const double reciprocal = 1 / __builtin_sqrt(pivot);
      for_each_register<double>(length, [&](Index j, Index lanes) {
        L value = L::load(row + j);
        for (Index p = 0; p < i; ++p) value = value - factors[p] * L::load(strip + p * width + j);
        (value * reciprocal).store(row + j, lanes);
      });
      row[i] = reciprocal;
    }
  }
  return true;
}

void solve_forward(const double* panel, Index rows, Index width, double* x) {
  for (Index i = 0; i < rows; ++i) {
    const double* const row = panel + i * width;
    const double y = x[i] *= row[i];
    for (Index j = i + 1; j < rows; ++j) x[j] -= y * row[j];
    for_each_register<double>(width - rows, [&](Index j, Index lanes) {
      __builtin_prefetch(row + j + kAhead);
      const L term = where(Mask<double>::first(lanes), L::load(row + rows + j), L(0));
      (L::load(x + rows + j) - y * term).store(x + rows + j);
    });
  }
}

void solve_backward(const double* panel, Index rows, Index width, double* x) {
  for (Index i = rows; i-- > 0;) {
    const double* const row = panel + i * width;
    L sum = 0;
    for_each_register<double>(width - rows, [&](Index j, Index lanes) {
      __builtin_prefetch(row + j - kAhead);
      sum = sum + where(Mask<double>::first(lanes), L::load(row + rows + j) * L::load(x + rows + j), L(0));
    });
    double total = x[i];
    for (Index lane = 0; lane < kLanes; ++lane) total -= sum.v[lane];
    for (Index j = rows - 1; j > i; --j) total -= row[j] * x[j];
    x[i] = total * row[i];
  }
}

}  // namespace

template <>
void fill(PanelKernels& table) {
  table = {update_panel, factorize_panel, solve_forward, solve_backward};
}

}  // namespace spool::detail::SPOOL_ISA
