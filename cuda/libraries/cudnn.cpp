#include "libraries/cudnn.hpp"

#include <filesystem>
#include <limits>

#include "tensor/elements.hpp"
#include "tensor/layout.hpp"

namespace spool::detail::cuda {
namespace {

constexpr std::int64_t kMaxInt = std::numeric_limits<int>::max();

bool has_int_count(const Shape& shape) {
  std::int64_t count = 1;
  return std::all_of(shape.begin(), shape.end(),
                     [&](Dim size) { return size <= kMaxInt && (count *= size) <= kMaxInt; });
}

std::vector<int> as_ints(const Shape& values) { return {values.begin(), values.end()}; }

void check_description(const Cudnn& api, cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN cannot describe a convolution: {}", api.cudnnGetErrorString(status));
}

template <class Struct>
std::shared_ptr<Struct> make_descriptor(const Cudnn& api, cudnnStatus_t (*create)(Struct**),
                                        cudnnStatus_t (*destroy)(Struct*)) {
  Struct* descriptor = nullptr;
  check_description(api, create(&descriptor));
  return {descriptor, destroy};
}

SharedLibrary load_cudnn() {
  SharedLibrary library(text("libcudnn.so.{}", CUDNN_MAJOR).c_str(), "cuDNN");
  // libcudnn only forwards calls to other libraries, which it loads from its own folder or else by name. It can abort
  // the process if one is missing. So first try to load the convolution library, which depends on all the rest.
  const std::string soname = text("libcudnn_cnn.so.{}", CUDNN_MAJOR);
  const std::filesystem::path beside = library.find_beside(soname);
  const SharedLibrary convolutions(beside.empty() ? soname.c_str() : beside.c_str(), "cuDNN");
  return library;
}

}  // namespace

const Cudnn& cudnn() {
  static const Cudnn& loaded = *new Cudnn(load_cudnn());
  return loaded;
}

std::optional<CudnnProblem> CudnnProblem::of(const Convolution& c, bool tf32) {
  const Window& window = c.window;
  if (window.rank() > 3) return std::nullopt;
  // cuDNN's kernels need two spatial axes, so a line is an image of one row.
  const auto axes = [&](const Shape& values, Dim filler) {
    return values.size() == 1 ? Shape{filler, values[0]} : values;
  };
  CudnnProblem problem{.dtype = c.dtype,
                       .tf32 = tf32 && c.dtype == float32,
                       .groups = c.groups,
                       .x = concatenated({c.images, c.groups * c.in_channels}, axes(window.input, 1)),
                       .w = concatenated({c.groups * c.out_channels, c.in_channels}, axes(window.kernel, 1)),
                       .y = concatenated({c.images, c.groups * c.out_channels}, axes(window.output, 1)),
                       .strides = axes(window.strides, 1),
                       .dilations = axes(window.dilations, 1)};
  problem.image = problem.x;
  const Shape before = axes(window.before, 0), after = axes(window.after, 0);
  for (std::size_t axis = 0; axis < before.size(); ++axis) {
    if (problem.x[axis + 2] + before[axis] + after[axis] > kMaxInt) return std::nullopt;
    problem.pads.push_back(std::min(before[axis], after[axis]));
    problem.x[axis + 2] += std::abs(before[axis] - after[axis]);
  }
  if (!has_int_count(problem.x) || !has_int_count(problem.w) || !has_int_count(problem.y)) return std::nullopt;
  const Shape steps = contiguous_strides(problem.x);
  for (std::size_t axis = 0; axis < before.size(); ++axis)
    problem.image_offset += (before[axis] - problem.pads[axis]) * steps[axis + 2];
  return problem;
}

CudnnDescriptors::CudnnDescriptors(const Cudnn& api, const CudnnProblem& problem)
    : x(make_descriptor(api, api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor)),
      y(make_descriptor(api, api.cudnnCreateTensorDescriptor, api.cudnnDestroyTensorDescriptor)),
      w(make_descriptor(api, api.cudnnCreateFilterDescriptor, api.cudnnDestroyFilterDescriptor)),
      convolution(make_descriptor(api, api.cudnnCreateConvolutionDescriptor, api.cudnnDestroyConvolutionDescriptor)) {
  const auto check = [&](cudnnStatus_t status) { check_description(api, status); };
  const cudnnDataType_t type = by_float_type(problem.dtype, CUDNN_DATA_FLOAT, CUDNN_DATA_DOUBLE);
  const int rank = static_cast<int>(problem.x.size());
  // The strides are packed even along axes of size 1, since cuDNN tells the layout from them.
  const auto describe = [&](cudnnTensorDescriptor_t tensor, const Shape& shape) {
    check(api.cudnnSetTensorNdDescriptor(tensor, type, rank, as_ints(shape).data(),
                                         as_ints(contiguous_strides(shape)).data()));
  };
  describe(x.get(), problem.x);
  describe(y.get(), problem.y);
  check(api.cudnnSetFilterNdDescriptor(w.get(), type, CUDNN_TENSOR_NCHW, rank, as_ints(problem.w).data()));
  check(api.cudnnSetConvolutionNdDescriptor(convolution.get(), rank - 2, as_ints(problem.pads).data(),
                                            as_ints(problem.strides).data(), as_ints(problem.dilations).data(),
                                            CUDNN_CROSS_CORRELATION, type));
  check(api.cudnnSetConvolutionGroupCount(convolution.get(), static_cast<int>(problem.groups)));
  // The default permits TF32.
  if (problem.dtype == float32 && !problem.tf32)
    check(api.cudnnSetConvolutionMathType(convolution.get(), CUDNN_FMA_MATH));
}

}  // namespace spool::detail::cuda
