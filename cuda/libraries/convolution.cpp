// Conv and its two gradients, through cuDNN.
#include "device/accelerator.hpp"
#include "libraries/cudnn.hpp"
#include "libraries/support.hpp"
#include "rules/pieces.hpp"
#include "rules/rules.hpp"

namespace spool::detail::cuda {
namespace {

/// Which of the three tensors is computed from the other two.
enum class ConvResult { y, x, w };

struct ConvolutionTensors {
  void *x, *w, *y;
};

cudnnHandle_t create_cudnn_handle(Gpu& gpu) {
  cudnnHandle_t handle = nullptr;
  const cudnnStatus_t status = cudnn().cudnnCreate(&handle);
  if (status != CUDNN_STATUS_SUCCESS)
    fail("cuda:{} cannot start cuDNN: {}", gpu.index, cudnn().cudnnGetErrorString(status));
  return handle;
}

// In order of preference. The others either add with atomics, in no fixed order, or work on transforms (FFT and
// Winograd), which round worse and carry a NaN to windows that do not hold it.
std::vector<int> algorithms_for(ConvResult computed) {
  if (computed == ConvResult::x) return {CUDNN_CONVOLUTION_BWD_DATA_ALGO_1};
  if (computed == ConvResult::w) return {CUDNN_CONVOLUTION_BWD_FILTER_ALGO_1};
  return {CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_PRECOMP_GEMM, CUDNN_CONVOLUTION_FWD_ALGO_IMPLICIT_GEMM};
}

// One algorithm for one problem.
class CudnnMethod {
 public:
  CudnnMethod(Gpu& gpu, const CudnnProblem& problem, ConvResult computed, int algorithm)
      : api_(cudnn()),
        handles_(Handles<cudnnHandle_t>::of(gpu, create_cudnn_handle)),
        descriptors_(api_, problem),
        dtype_(problem.dtype),
        sought_(computed),
        algorithm_(algorithm) {}

  std::size_t workspace_bytes() const { return workspace_bytes_; }

  /// Sets workspace_bytes(). This is also where cuDNN says that it lacks the algorithm for these sizes.
  cudnnStatus_t measure() {
    return on_stream([&](cudnnHandle_t handle, auto x, auto w, auto y, auto convolution) {
      if (sought_ == ConvResult::y) {
        return api_.cudnnGetConvolutionForwardWorkspaceSize(
            handle, x, w, convolution, y, static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), &workspace_bytes_);
      }
      if (sought_ == ConvResult::x) {
        return api_.cudnnGetConvolutionBackwardDataWorkspaceSize(
            handle, w, y, convolution, x, static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_), &workspace_bytes_);
      }
      return api_.cudnnGetConvolutionBackwardFilterWorkspaceSize(
          handle, x, y, convolution, w, static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), &workspace_bytes_);
    });
  }

  /// With beta = 0, cuDNN writes all of the result and reads none of it.
  cudnnStatus_t run(const ConvolutionTensors& at, void* workspace) const {
    const void *one = scaling_factor(dtype_, true), *zero = scaling_factor(dtype_, false);
    return on_stream([&](cudnnHandle_t handle, auto x, auto w, auto y, auto convolution) {
      if (sought_ == ConvResult::y) {
        return api_.cudnnConvolutionForward(handle, one, x, at.x, w, at.w, convolution,
                                            static_cast<cudnnConvolutionFwdAlgo_t>(algorithm_), workspace,
                                            workspace_bytes_, zero, y, at.y);
      }
      if (sought_ == ConvResult::x) {
        return api_.cudnnConvolutionBackwardData(handle, one, w, at.w, y, at.y, convolution,
                                                 static_cast<cudnnConvolutionBwdDataAlgo_t>(algorithm_), workspace,
                                                 workspace_bytes_, zero, x, at.x);
      }
      return api_.cudnnConvolutionBackwardFilter(handle, one, x, at.x, y, at.y, convolution,
                                                 static_cast<cudnnConvolutionBwdFilterAlgo_t>(algorithm_), workspace,
                                                 workspace_bytes_, zero, w, at.w);
    });
  }

 private:
  template <class Body>
  cudnnStatus_t on_stream(const Body& body) const {
    return handles_.use([&](cudnnHandle_t handle, CUstream stream) {
      const cudnnStatus_t status = api_.cudnnSetStream(handle, stream);
      const CudnnDescriptors& d = descriptors_;
      return status != CUDNN_STATUS_SUCCESS ? status
                                            : body(handle, d.x.get(), d.w.get(), d.y.get(), d.convolution.get());
    });
  }

  const Cudnn& api_;
  Handles<cudnnHandle_t>& handles_;
  CudnnDescriptors descriptors_;
  DType dtype_;
  ConvResult sought_;
  int algorithm_;
  std::size_t workspace_bytes_ = 0;
};

// A trial run on uninitialised memory. cuDNN can reject a call even after reporting its workspace size. Its first call
// for a problem may also load or compile kernels, which should not happen during a capture.
cudnnStatus_t trial_run(Gpu& gpu, const CudnnProblem& problem, const CudnnMethod& method) {
  ScratchParts parts;
  const auto room_for = [&](const Shape& shape) { return parts.add(product(shape) * size_of(problem.dtype)); };
  const std::size_t x = room_for(problem.x), w = room_for(problem.w), y = room_for(problem.y);
  const std::size_t workspace = parts.add(method.workspace_bytes());
  std::byte* memory = gpu.pool.allocate(parts.bytes());
  const cudnnStatus_t status = method.run({memory + x, memory + w, memory + y}, memory + workspace);
  gpu.pool.release(memory);
  return status;
}

// Whether the status means that cuDNN does not support the problem, as opposed to a failure or a broken installation.
bool refuses_problem(cudnnStatus_t status) {
  const bool unfit = status >= CUDNN_STATUS_NOT_SUPPORTED_INCOMPATIBLE_CUDA_DRIVER &&
                     status <= CUDNN_STATUS_NOT_SUPPORTED_SUBLIBRARY_UNAVAILABLE;
  return CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED && !unfit;
}

// Null if cuDNN has none.
std::shared_ptr<const CudnnMethod> choose_method(Gpu& gpu, const CudnnProblem& problem, ConvResult computed) {
  // cuDNN has been known to ask for more than any device has.
  const std::size_t max_workspace =
      (std::size_t{1} << 30) +
      4 * size_of(problem.dtype) * (product(problem.x) + product(problem.w) + product(problem.y));
  for (const int algorithm : algorithms_for(computed)) {
    auto method = std::make_shared<CudnnMethod>(gpu, problem, computed, algorithm);
    cudnnStatus_t status = method->measure();
    if (status == CUDNN_STATUS_SUCCESS && method->workspace_bytes() > max_workspace) continue;
    if (status == CUDNN_STATUS_SUCCESS) status = trial_run(gpu, problem, *method);
    if (status == CUDNN_STATUS_SUCCESS) return method;
    if (!refuses_problem(status))
      fail("cuda:{} cannot prepare a convolution: {}", gpu.index, cudnn().cudnnGetErrorString(status));
  }
  return nullptr;
}

// An eager call binds each time, so choices are remembered.
std::shared_ptr<const CudnnMethod> method_for(Gpu& gpu, const CudnnProblem& p, ConvResult computed) {
  constexpr std::size_t kMaxRemembered = 4096;
  static std::mutex mutex;
  static auto& known = *new std::map<std::vector<std::int64_t>, std::shared_ptr<const CudnnMethod>>;

  std::vector<std::int64_t> key = {gpu.index, static_cast<int>(computed), static_cast<int>(p.dtype), p.tf32, p.groups};
  for (const Shape* list : {&p.x, &p.w, &p.pads, &p.strides, &p.dilations})
    key.insert(key.end(), list->begin(), list->end());
  const std::lock_guard lock(mutex);
  if (const auto found = known.find(key); found != known.end()) return found->second;
  if (known.size() == kMaxRemembered) known.clear();
  return known.emplace(std::move(key), choose_method(gpu, p, computed)).first->second;
}

class CudnnConvolution {
 public:
  CudnnConvolution(Gpu& gpu, const CudnnProblem& problem, ConvResult computed,
                   std::shared_ptr<const CudnnMethod> method)
      : method_(std::move(method)), sought_(computed), workspace_(parts_.add(method_->workspace_bytes())) {
    if (problem.image == problem.x) return;
    const std::size_t width = size_of(problem.dtype);
    padded_ = parts_.add(product(problem.x) * width);
    within_padded_ = padded_ + problem.image_offset * width;
    const Shape tight = contiguous_strides(problem.image), loose = contiguous_strides(problem.x);
    if (computed == ConvResult::x) {
      crop_ = bind_copy(gpu, problem.dtype, problem.image, loose, tight);
    } else {
      zeros_ = bind_zeros(gpu, {problem.dtype, problem.x});
      pad_ = bind_copy(gpu, problem.dtype, problem.image, tight, loose);
    }
  }

  std::size_t scratch() const { return parts_.bytes(); }

  Fault operator()(const Buffers& buffers) const {
    const auto part = [&](std::size_t offset) { return ScratchParts::at(buffers.scratch, offset); };
    ConvolutionTensors at = tensors_in(buffers);
    void* const image = pad_.run || crop_.run ? std::exchange(at.x, part(padded_)) : at.x;
    if (pad_.run) {
      if (const Fault fault = run_between(zeros_, nullptr, at.x)) return fault;
      if (const Fault fault = run_between(pad_, image, part(within_padded_))) return fault;
    }
    const cudnnStatus_t status = method_->run(at, part(workspace_));
    if (status != CUDNN_STATUS_SUCCESS) return {"cuDNN failed with status {}", status};
    return crop_.run ? run_between(crop_, part(within_padded_), image) : Fault();
  }

 private:
  ConvolutionTensors tensors_in(const Buffers& buffers) const {
    void *first = buffers.inputs[0], *second = buffers.inputs[1], *result = buffers.outputs[0];
    if (sought_ == ConvResult::y) return {.x = first, .w = second, .y = result};
    if (sought_ == ConvResult::x) return {.x = result, .w = second, .y = first};
    return {.x = second, .w = result, .y = first};
  }

  std::shared_ptr<const CudnnMethod> method_;
  ConvResult sought_;
  ScratchParts parts_;
  std::size_t workspace_;
  /// For uneven padding, cuDNN works on a larger image in the scratch.
  std::size_t padded_ = 0, within_padded_ = 0;
  Kernel zeros_, pad_, crop_;
};

// A bias never comes here: Conv lowers it to an addition.
template <ConvResult What>
std::optional<Kernel> bind_through_cudnn(Gpu& gpu, const Call& call, const Types& outputs) {
  // cuDNN refuses a size of 0.
  if (product(call.shape(0)) == 0 || product(call.shape(1)) == 0) return bind_zeros(gpu, outputs[0]);
  const std::optional<CudnnProblem> problem = CudnnProblem::of(convolution_of(call), is_tf32_allowed());
  if (!problem) return std::nullopt;
  std::shared_ptr<const CudnnMethod> method = method_for(gpu, *problem, What);
  if (!method) return std::nullopt;
  CudnnConvolution convolution(gpu, *problem, What, std::move(method));
  const std::size_t scratch = convolution.scratch();
  return Kernel{std::move(convolution), scratch};
}

}  // namespace

Rules convolution_rules() {
  return {{"Conv", bind_through_cudnn<ConvResult::y>},
          {"ConvInputGradient", bind_through_cudnn<ConvResult::x>},
          {"ConvWeightGradient", bind_through_cudnn<ConvResult::w>}};
}

}  // namespace spool::detail::cuda
