// Reverse mode, by solving the adjoint equation λ' = -(∂f/∂y)ᵀλ backward with error control of its own, together with
// the parameters' cotangent μ' = -(∂f/∂p)ᵀλ. A step that is safe for a state at rest need not be for its derivative.
//
// y comes from the forward steps' polynomials, since solving for it backward would be unstable. Only one segment of
// those is kept at a time. Each earlier segment is computed again from a checkpoint, and takes the same steps.
#pragma once

#include "integrate/integration.hpp"

namespace spool::detail::ode {

/// Counts, saves or loads what an object's remember() names.
template <class Code>
class Memory {
 public:
  enum Direction : std::uint8_t { count, save, load };

  template <class Object>
  static std::int64_t transfer(Code& code, Object& object, Direction direction, typename Code::Array place) {
    Memory memory(code, direction, place);
    object.remember(memory);
    return memory.used_;
  }

  template <class... Variables>
  void keep(Variables&... variables) {
    (keep_one(variables), ...);
  }
  void keep_array(typename Code::Array array, std::int64_t size) {
    if (direction_ == save) copy_numbers(code_, array, place_ + used_, size);
    if (direction_ == load) copy_numbers(code_, place_ + used_, array, size);
    used_ += size;
  }

 private:
  Memory(Code& code, Direction direction, typename Code::Array place)
      : code_(code), direction_(direction), place_(place) {}

  template <class Variable>
  void keep_one(Variable& variable) {
    if (direction_ == save) place_[used_] = code_.number(variable);
    if (direction_ == load) code_.restore(variable, place_[used_]);
    ++used_;
  }

  Code& code_;
  Direction direction_;
  typename Code::Array place_;
  std::int64_t used_ = 0;
};

template <class Code>
class Adjoint final : Dynamics<Code> {
 public:
  using Number = typename Code::Number;
  using Index = typename Code::Index;
  using Array = typename Code::Array;
  using Input = typename Code::Input;

  /// `parameters` is the number of elements in μ.
  Adjoint(Code& code, System<Code>& system, const Settings& settings, Input times, Input discontinuities,
          std::int64_t parameters)
      : code_(code),
        system_(system),
        settings_(settings),
        times_(times),
        count_(settings.states()),
        forward_(code, system, settings, times, discontinuities),
        // It lands on the end of every forward step and on every output, and each of those starts a transient.
        stepper_(code, *this, settings, true, parameters,
                 10 * static_cast<double>(settings.max_steps) + 1000 * static_cast<double>(settings.times)),
        y_(code.array(count_)),
        piece_size_(Memory<Code>::transfer(code, forward_.piece, Memory<Code>::count, y_)),
        record_size_(piece_size_ + kCoefficients * count_),
        checkpoint_size_(Memory<Code>::transfer(code, forward_, Memory<Code>::count, y_)),
        segment_steps_(
            std::llround(std::sqrt(static_cast<double>(settings.max_steps) * static_cast<double>(checkpoint_size_) /
                                   static_cast<double>(record_size_))) +
            1),
        records_(code.array(segment_steps_ * record_size_)),
        checkpoints_(code.array((settings.max_steps / segment_steps_ + 2) * checkpoint_size_)) {}

  /// From a cotangent for each row, divided by its `size`, to one for y0 followed by μ. That is the stepper's last
  /// state.
  void solve(Input y0, Input cotangents, Number size, Number strictness) {
    stepper_.strictness = strictness;
    forward_.stepper().strictness = strictness;
    const Number unit = where(size > 0, size, 1);
    const auto add_row = [&](Index row) {
      code_.loop(count_, [&](Index i) { stepper_.y[i] += cotangents[row * count_ + i] / unit; });
    };
    stepper_.start();
    fill_numbers(code_, stepper_.y, stepper_.count, 0);
    forward_.start(y0);
    const Index first_rows = forward_.next_row();

    IndexVariable<Code> segment = new_index(code_, "segment");
    FlagVariable<Code> is_first_pass = new_flag(code_, "is_first_pass", true);
    code_.while_loop([&] { return segment >= 0; },
                     [&] {
                       const Array checkpoint = checkpoints_ + segment * checkpoint_size_;
                       const auto transfer = [&](auto direction) {
                         Memory<Code>::transfer(code_, forward_, direction, checkpoint);
                       };
                       code_.when(
                           is_first_pass, [&] { transfer(Memory<Code>::save); }, [&] { transfer(Memory<Code>::load); });
                       const Index recorded = record_segment();
                       code_.when(is_first_pass && !forward_.is_running(), [&] {
                         is_first_pass = false;
                         stepper_.t = forward_.time();
                         stepper_.horizon = times_[0];
                         forward_end_ = stepper_.t;
                         code_.loop(forward_.next_row(), settings_.times, add_row);
                       });
                       // A cotangent that is not finite makes the result NaN, as it does for any other operator.
                       code_.when(!is_first_pass && isfinite(size), [&] { go_back(recorded, add_row); });
                       segment = where(is_first_pass, segment + 1, segment - 1);
                     });
    code_.loop(first_rows, add_row);
  }

  /// About how many times the tolerance the result's error may be. A parameter can shift the solution in time by up to
  /// its whole span. The tangent is then that span times f, and any error in λ is multiplied by it.
  Number amplification() const { return abs(forward_end_ - times_[0]) * motion_ / level_ / 4; }

  Stepper<Code>& stepper() { return stepper_; }
  Number time() const { return where(stepper_.tries > 0, stepper_.t, forward_.time()); }

 private:
  Array record(Index i) const { return records_ + i * record_size_; }
  Array coefficients() const { return record(current_) + piece_size_; }

  Index record_segment() {
    forward_.restart();
    current_ = 0;
    code_.while_loop([&] { return current_ < segment_steps_ && forward_.is_running(); },
                     [&] {
                       forward_.step(coefficients(), true);
                       Memory<Code>::transfer(code_, forward_.piece, Memory<Code>::save, record(current_));
                       current_ += 1;
                     });
    return current_;
  }

  template <class AddRow>
  void go_back(Index recorded, const AddRow& add_row) {
    Piece<Code>& piece = forward_.piece;
    stepper_.restart();
    current_ = recorded;
    code_.while_loop([&] { return current_ > 0; },
                     [&] {
                       current_ -= 1;
                       Memory<Code>::transfer(code_, piece, Memory<Code>::load, record(current_));
                       enter_piece();
                       code_.loop(piece.past_row - piece.first_row + 1, [&](Index done) {
                         const Index row = piece.past_row - 1 - done;
                         stepper_.target = row;
                         go_to(where(row >= piece.first_row, times_[row], piece.from));
                         code_.when(row >= piece.first_row, [&] {
                           add_row(row);
                           stepper_.restart();
                         });
                       });
                     });
  }

  void enter_piece() {
    Piece<Code>& piece = forward_.piece;
    if (!settings_.events.empty()) {
      code_.when(piece.event >= 0, [&] {
        system_.pull_jump(forward_.bracket(coefficients()), stepper_.y, stepper_.next);
        copy_numbers(code_, stepper_.next, stepper_.y, count_);
        code_.loop(count_, stepper_.count, [&](Index i) { stepper_.y[i] += stepper_.next[i]; });
        stepper_.restart();
        // f may switch at the event.
        piece.latest = where(piece.length > 0, smaller(piece.before, piece.latest), piece.latest);
        piece.earliest = where(piece.length < 0, larger(piece.before, piece.earliest), piece.earliest);
      });
    }
    code_.when(piece.earliest != stepper_.earliest || piece.latest != stepper_.latest, [&] {
      stepper_.earliest = piece.earliest;
      stepper_.latest = piece.latest;
      stepper_.restart();
    });
    const Array start = coefficients();
    stepper_.magnitude = largest(code_, settings_.size, [&](Index i) -> Number { return start[i]; });
    const auto weighted = [&](Array x) {
      return largest(code_, count_, [&](Index i) { return stepper_.y[i] * x[i]; });
    };
    const Number change = weighted(start + count_);
    level_ = larger(weighted(start) + change, level_);
    motion_ = larger(change / abs(piece.length), motion_);
  }

  void go_to(Number time) {
    code_.while_loop([&] { return stepper_.t != time; },
                     [&] {
                       stepper_.advance(time);
                       stepper_.commit();
                     });
  }

  void slope(Number t, Input cotangent, Array result) override {
    forward_.state_at(t, coefficients(), y_);
    system_.pull_slope(t, y_, cotangent, result);
    code_.loop(stepper_.count, [&](Index i) { result[i] = -result[i]; });
  }

  void jacobian(Number t, Input /*cotangent*/, Array matrix) override {
    forward_.state_at(t, coefficients(), y_);
    forward_.jacobians.evaluate(t, y_,
                                [&](Index i, Index j, Number value) { matrix[j * settings_.size + i] = -value; });
  }

  Code& code_;
  System<Code>& system_;
  const Settings& settings_;
  Input times_;
  std::int64_t count_;
  Integration<Code> forward_;
  Stepper<Code> stepper_;
  Array y_;
  /// A record is a Piece and its coefficients.
  std::int64_t piece_size_, record_size_, checkpoint_size_, segment_steps_;
  Array records_, checkpoints_;
  IndexVariable<Code> current_ = new_index(code_, "current");
  /// The largest products of λ with y and with its slope.
  NumberVariable<Code> level_ = new_number(code_, "level"), motion_ = new_number(code_, "motion");
  NumberVariable<Code> forward_end_ = new_number(code_, "forward_end");
};

}  // namespace spool::detail::ode
