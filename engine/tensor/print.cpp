// Tensors as text for people: nested lists with aligned columns.
#include <fmt/format.h>

#include <ostream>

#include "tensor/device_memory.hpp"
#include "tensor/elements.hpp"
#include "tensor/storage.hpp"

namespace spool {
namespace {

constexpr std::int64_t kMaxShown = 1000;
constexpr std::int64_t kShownAtEachEnd = 3;

class Printer {
 public:
  explicit Printer(const Tensor& tensor) : tensor_(tensor), index_(tensor.shape().size()) {}

  std::string print() {
    // The first pass only measures. A single row needs no alignment.
    if (tensor_.rank() > 1) print_axis(0);
    padding_ = widest_;
    text_.clear();
    print_axis(0);
    return text_;
  }

 private:
  void print_element() {
    const std::string cell = detail::visit(detail::widened(tensor_.dtype()), [&]<class T>(T) {
      return fmt::format(fmt::runtime(std::is_floating_point_v<T> ? "{:.6g}" : "{}"), tensor_.at<T>(index_));
    });
    widest_ = std::max(widest_, cell.size());
    text_ += fmt::format("{:>{}}", cell, padding_);
  }

  void print_axis(int axis) {
    if (axis == tensor_.rank()) return print_element();
    const std::int64_t extent = tensor_.shape()[axis];
    const bool abridged = tensor_.size() > kMaxShown && extent > 2 * kShownAtEachEnd;
    const int inner_axes = tensor_.rank() - 1 - axis;
    const std::string separator =
        inner_axes == 0 ? ", " : "," + std::string(inner_axes, '\n') + std::string(axis + 1, ' ');
    text_ += '[';
    for (std::int64_t i = 0; i < extent; ++i) {
      if (i > 0) text_ += separator;
      if (abridged && i == kShownAtEachEnd) {
        text_ += "..." + separator;
        i = extent - kShownAtEachEnd;
      }
      index_[axis] = i;
      print_axis(axis + 1);
    }
    text_ += ']';
  }

  const Tensor& tensor_;
  Shape index_;
  std::string text_;
  std::size_t widest_ = 0;
  std::size_t padding_ = 0;
};

}  // namespace

std::string to_string(const Tensor& tensor) {
  if (!tensor.defined()) return "undefined";
  if (detail::is_abstract(tensor) || tensor.size() == 0) return detail::describe(tensor.dtype(), tensor.shape());
  return Printer(detail::to_device(tensor, Device())).print();
}

std::ostream& operator<<(std::ostream& stream, const Tensor& tensor) { return stream << to_string(tensor); }

}  // namespace spool
