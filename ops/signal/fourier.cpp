// The operator Fft, which computes in double, and the real transforms that are composed from it.
#include <bit>
#include <numbers>
#include <spool/ops/fft.hpp>

#include "core/axis_labels.hpp"
#include "core/batching.hpp"
#include "dispatch/placement.hpp"
#include "op/emission.hpp"
#include "runtime/parallel.hpp"
#include "signal/fourier_plan.hpp"
#include "tensor/elements.hpp"

namespace spool {
namespace detail {
namespace {

Types infer_fft(const Call& call) {
  Shape shape = call.shape();
  call.require(shape.size() >= 2 && may_equal(shape.back(), 2),
               "input 0 has shape {}, but must end in the samples and their 2 parts", shape);
  call.require(shape[shape.size() - 2] <= FourierPlan::kMaxLength, "the length is {}, but may be at most {}",
               shape[shape.size() - 2], FourierPlan::kMaxLength);
  shape.back() = 2;
  return {{call.dtype(), shape}};
}

// Exchanging the real and imaginary parts, before and after, turns the forward transform into the inverse.
struct FourierCall {
  explicit FourierCall(const Call& call)
      : length(call.shape()[call.rank() - 2]),
        signals(product(call.shape(), 0, call.rank() - 2)),
        real(call.flag("inverse") ? 1 : 0),
        imaginary(1 - real),
        scale(call.flag("inverse") ? 1 / static_cast<double>(length) : 1) {}

  std::int64_t length, signals, real, imaginary;
  double scale;
};

Kernel bind_fft(const Call& call, const Types&) {
  const FourierCall form(call);
  const auto plan = FourierPlan::shared(form.length);
  const int tasks = task_count(8 * form.signals * plan->padded(), form.signals);
  const auto run = [form, plan, tasks, dtype = call.dtype()](const Buffers& buffers) -> Fault {
    parallel_for(tasks, [&](int task) {
      ComplexNumber *x = buffers.temporary<ComplexNumber>() + 2 * plan->padded() * task, *y = x + plan->padded();
      const Share signals = share(form.signals, tasks, task);
      visit_float(dtype, [&]<class T>(T) {
        for (std::int64_t signal = signals.begin; signal < signals.end; ++signal) {
          const T* in = buffers.in<T>(0) + 2 * form.length * signal;
          T* out = buffers.out<T>() + 2 * form.length * signal;
          for (std::int64_t j = 0; j < form.length; ++j) x[j] = {in[2 * j + form.real], in[2 * j + form.imaginary]};
          plan->transform(x, y);
          for (std::int64_t k = 0; k < form.length; ++k) {
            out[2 * k + form.real] = static_cast<T>(y[k].real() * form.scale);
            out[2 * k + form.imaginary] = static_cast<T>(y[k].imag() * form.scale);
          }
        }
      });
    });
    return {};
  };
  return {run, 2 * plan->padded() * tasks * sizeof(ComplexNumber)};
}

struct EmittedComplex {
  ir::Value real, imaginary;

  static EmittedComplex at(const ir::Array& array, const ir::Value& i) { return {array[2 * i], array[2 * i + 1]}; }
  void store(const ir::Array& array, const ir::Value& i) const {
    array[2 * i] = real;
    array[2 * i + 1] = imaginary;
  }
  EmittedComplex conjugate() const { return {real, -imaginary}; }
  EmittedComplex operator*(const EmittedComplex& b) const {
    return {real * b.real - imaginary * b.imaginary, real * b.imaginary + imaginary * b.real};
  }
};

ir::Array complex_constants(ir::Builder& code, DType dtype, const std::vector<ComplexNumber>& numbers) {
  return visit_float(dtype, [&]<class T>(T) {
    const auto* parts = reinterpret_cast<const double*>(numbers.data());
    const auto table = std::make_shared<const std::vector<T>>(parts, parts + 2 * numbers.size());
    return code.constants(dtype, std::ssize(*table), {table, table->data()});
  });
}

// Stockham's algorithm, for a power of two. The result is in `x`, because the two arrays change places at each stage.
void emit_butterflies(ir::Array& x, ir::Array& y, const ir::Array& twiddles, std::int64_t length) {
  ir::Builder& code = x.code();
  for (std::int64_t stride = 1; stride < length; stride *= 2) {
    code.loop("j", length / stride / 2, [&](const ir::Value& j) {
      const auto twiddle = EmittedComplex::at(twiddles, j * stride);
      code.loop("k", stride, [&](const ir::Value& k) {
        const ir::Value from = j * stride + k, to = from + j * stride;
        const auto a = EmittedComplex::at(x, from), b = EmittedComplex::at(x, from + length / 2);
        EmittedComplex{a.real + b.real, a.imaginary + b.imaginary}.store(y, to);
        (EmittedComplex{a.real - b.real, a.imaginary - b.imaginary} * twiddle).store(y, to + stride);
      });
    });
    std::swap(x, y);
  }
}

void emit_fft(const Emission& call) {
  ir::Builder& code = call.code;
  const FourierCall form(call);
  const DType dtype = code.wide(call.dtype());
  const auto length = static_cast<std::uint64_t>(form.length);
  const auto padded = static_cast<std::int64_t>(std::has_single_bit(length) ? length : std::bit_ceil(2 * length - 1));
  std::vector<ComplexNumber> turns;
  for (std::int64_t j = 0; 2 * j < padded; ++j)
    turns.push_back(std::polar(1.0, -2 * std::numbers::pi * static_cast<double>(j) / static_cast<double>(padded)));
  const ir::Array twiddles = complex_constants(code, dtype, turns);
  const auto convolve = [&](ir::Array& x, ir::Array& y, const ir::Array& weights, const ir::Array& spectrum) {
    using Number = EmittedComplex;
    code.loop("j", form.length, [&](const ir::Value& j) { (Number::at(x, j) * Number::at(weights, j)).store(x, j); });
    fill(x + 2 * form.length, 2 * (padded - form.length), 0);
    emit_butterflies(x, y, twiddles, padded);
    code.loop("k", padded,
              [&](const ir::Value& k) { (Number::at(x, k) * Number::at(spectrum, k)).conjugate().store(x, k); });
    emit_butterflies(x, y, twiddles, padded);
    code.loop("k", form.length,
              [&](const ir::Value& k) { (Number::at(x, k).conjugate() * Number::at(weights, k)).store(x, k); });
  };
  ir::Arrays tables;
  if (padded != form.length) {
    const Chirp chirp(form.length, padded);
    tables = {complex_constants(code, dtype, chirp.weights), complex_constants(code, dtype, chirp.spectrum)};
  }
  code.parallel_loop("item", form.signals, [&](const ir::Value& item) {
    const ir::Array in = call.input(0, "x") + item * (2 * form.length);
    const ir::Array out = call.output(0, "y") + item * (2 * form.length);
    ir::Array x = code.local("front", dtype, 2 * padded), y = code.local("back", dtype, 2 * padded);
    code.loop("j", form.length, [&](const ir::Value& j) {
      EmittedComplex{code.widen(in[2 * j + form.real]), code.widen(in[2 * j + form.imaginary])}.store(x, j);
    });
    if (tables.empty()) {
      emit_butterflies(x, y, twiddles, padded);
    } else {
      convolve(x, y, tables[0], tables[1]);
    }
    code.loop("k", form.length, [&](const ir::Value& k) {
      out[2 * k + form.real] = cast(x[2 * k] * form.scale, call.dtype());
      out[2 * k + form.imaginary] = cast(x[2 * k + 1] * form.scale, call.dtype());
    });
  });
}

// The transpose of a transform is the one in the other direction, with the first one's scale.
Var fft_gradient(const Backward& call) {
  const bool inverse = call.flag("inverse");
  const Var length = cast(extent(call[0], -2), call.dtype());
  const Var turned = call.op(call.cotangents, {{"inverse", !inverse}});
  return inverse ? turned / length : turned * length;
}

// `axis` counted from the front, among the first `rank` axes of `x`.
int signal_axis(const char* caller, const Var& x, int rank, int axis) {
  if (axis < -rank || axis >= rank)
    fail("{}: a signal of shape {} has no samples along axis {}", caller, dims(x), axis);
  return axis < 0 ? axis + rank : axis;
}

Var transformed(const char* caller, const Var& x, int axis, bool inverse) {
  axis = signal_axis(caller, x, x.rank() - 1, axis);
  return move_axis(op<"Fft">({move_axis(x, axis, -2)}, {{"inverse", inverse}}), -2, axis);
}

}  // namespace

OpList fourier_operators() {
  return {{.name = "Fft",
           .doc = "The discrete Fourier transform of x [..., n, 2], whose last axis holds real and imaginary parts. "
                  "The inverse divides by n.",
           .signature = "x",
           .types = kFloats,
           .attrs = {flag_attr("inverse", false)},
           .infer = infer_fft,
           .execution = {.bind = bind_fft, .emit = emit_fft},
           .derivative = {.vjp = first_input(fft_gradient), .linear = {0}},
           .batch = batch_as_leading_axis,
           .structure = {.axes = [](const Call& call, const Types& outputs) {
             return label_leading(call, outputs, call.rank() - 2);
           }}}};
}

}  // namespace detail

using namespace detail;

Var fft(const Operand& x, int axis) { return transformed("fft", var_of(x), axis, false); }

Var ifft(const Operand& x, int axis) { return transformed("ifft", var_of(x), axis, true); }

Var rfft(const Operand& x, int axis) {
  const Var real = var_of(x);
  axis = signal_axis("rfft", real, real.rank(), axis);
  return slice(fft(stack({real, zeros_like(real)}, -1), axis), axis, 0, settled(extent(real, axis) / 2 + 1));
}

Var irfft(const Operand& x, const Operand& length, int axis) {
  const Var spectrum = var_of(x), count = Sizes{length}.vector();
  const DeviceScope ambient(device_of(spectrum));
  axis = signal_axis("irfft", spectrum, spectrum.rank() - 1, axis);
  if (dims(count) != Shape{1} || known_integer(count).value_or(1) < 1)
    fail("irfft: the length must be one positive integer");
  const Var given = slice(spectrum, axis, 0, settled(count / 2 + 1)), bins = positions(given, axis);
  // All but the constant bin and the Nyquist bin also stand for their conjugates.
  const Var doubled = where(bins == 0 || 2 * bins == count, given, given + given);
  const Var missing = filled(0, given.dtype(), shape_with(given, axis, settled(count - extent(given, axis))));
  return gather(ifft(concat({doubled, missing}, axis), axis), 0, -1);
}

}  // namespace spool
