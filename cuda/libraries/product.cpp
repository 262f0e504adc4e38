// MatMul, through cuBLAS.
#include <cublas_v2.h>

#include "device/accelerator.hpp"
#include "libraries/product_layout.hpp"
#include "libraries/support.hpp"
#include "rules/pieces.hpp"
#include "rules/rules.hpp"
#include "runtime/shared_library.hpp"

namespace spool::detail::cuda {
namespace {

struct Cublas {
  SharedLibrary library{text("libcublas.so.{}", CUBLAS_VER_MAJOR).c_str(), "cuBLAS"};
  decltype(&cublasCreate) create = SPOOL_SYMBOL(library, cublasCreate);
  decltype(&cublasGetStatusName) status_name = SPOOL_SYMBOL(library, cublasGetStatusName);
  decltype(&cublasSetStream) set_stream = SPOOL_SYMBOL(library, cublasSetStream);
  decltype(&cublasSetWorkspace) set_workspace = SPOOL_SYMBOL(library, cublasSetWorkspace);
  decltype(&cublasGemmStridedBatchedEx_64) gemm = SPOOL_SYMBOL(library, cublasGemmStridedBatchedEx_64);
};

const Cublas& cublas() {
  static const Cublas& loaded = *new Cublas;
  return loaded;
}

// A new handle reads alpha and beta from the host, and its math mode leaves the precision to each call.
cublasHandle_t create_cublas_handle(Gpu& gpu) {
  cublasHandle_t handle = nullptr;
  const cublasStatus_t status = cublas().create(&handle);
  if (status != CUBLAS_STATUS_SUCCESS) fail("cuda:{} cannot start cuBLAS: {}", gpu.index, cublas().status_name(status));
  return handle;
}

// NVIDIA advises 32 MiB from Hopper on and 4 MiB before, and promises that 16 KiB never fails. A small product has no
// use for so much, and a plan would hold it for ever.
std::size_t product_workspace(const Gpu& gpu, const Call& call, const Type& result) {
  const std::size_t advised = std::size_t{traits(gpu).architecture >= 90 ? 32U : 4U} << 20;
  std::size_t elements = 0;
  for (const Shape* shape : {&call.shape(0), &call.shape(1), &result.shape})
    elements += std::min<std::size_t>(product(*shape), advised);
  return std::clamp<std::size_t>(8 * elements * size_of(result.dtype), 64 << 10, advised);
}

class CublasProduct {
 public:
  CublasProduct(Gpu& gpu, const Call& call, const Type& result)
      : api_(cublas()),
        handles_(Handles<cublasHandle_t>::of(gpu, create_cublas_handle)),
        layout_(call.shape(0), call.strides(0), call.shape(1), call.strides(1)),
        dtype_(result.dtype),
        precision_(by_float_type(dtype_, is_tf32_allowed() ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F,
                                 CUBLAS_COMPUTE_64F)),
        workspace_bytes_(product_workspace(gpu, call, result)),
        workspace_(parts_.add(workspace_bytes_)) {
    for (std::size_t i = 0; i < 2; ++i) {
      const std::optional<Shape>& packed = layout_.factors[i].packed;
      if (!packed) continue;
      packers_[i] = bind_copy(gpu, dtype_, *packed, call.strides(i), contiguous_strides(*packed));
      packed_[i] = parts_.add(product(*packed) * size_of(dtype_));
    }
  }

  std::size_t scratch() const { return parts_.bytes(); }

  Fault operator()(const Buffers& buffers) const {
    void* matrices[] = {buffers.inputs[0], buffers.inputs[1], buffers.outputs[0]};
    for (std::size_t i = 0; i < 2; ++i) {
      if (!packers_[i].run) continue;
      matrices[i] = ScratchParts::at(buffers.scratch, packed_[i]);
      if (const Fault fault = run_between(packers_[i], buffers.inputs[i], matrices[i])) return fault;
    }
    const cublasStatus_t outcome = handles_.use([&](cublasHandle_t handle, CUstream stream) {
      // Setting the stream resets the workspace, so set that afterwards. Without one, cuBLAS would add allocation nodes
      // to a capture.
      cublasStatus_t status = api_.set_stream(handle, stream);
      if (status == CUBLAS_STATUS_SUCCESS)
        status = api_.set_workspace(handle, ScratchParts::at(buffers.scratch, workspace_), workspace_bytes_);
      for (std::int64_t i = 0; i < product(layout_.calls) && status == CUBLAS_STATUS_SUCCESS; ++i)
        status = multiply(handle, matrices, i);
      return status;
    });
    return outcome == CUBLAS_STATUS_SUCCESS ? Fault() : Fault{"cuBLAS failed with status {}", outcome};
  }

 private:
  // cuBLAS is column-major, so it sees each matrix transposed, and is asked for Cᵀ = Bᵀ · Aᵀ. With beta = 0 it does not
  // read C. The step between the matrices of a broadcast operand is 0, as in NVIDIA's own MatX.
  cublasStatus_t multiply(cublasHandle_t handle, void* const* matrices, std::int64_t call) const {
    const ProductLayout& l = layout_;
    const auto start = [&](int i) {
      return static_cast<std::byte*>(matrices[i]) +
             offset_at(call, l.calls, l.call_steps[i], l.calls.size()) * size_of(dtype_);
    };
    const auto operation = [&](int i) { return l.factors[i].transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
    const cudaDataType type = by_float_type(dtype_, CUDA_R_32F, CUDA_R_64F);
    return api_.gemm(handle, operation(1), operation(0), l.n, l.m, l.k, scaling_factor(dtype_, true),  //
                     start(1), type, l.factors[1].leading, l.batch_steps[1],                           //
                     start(0), type, l.factors[0].leading, l.batch_steps[0], scaling_factor(dtype_, false), start(2),
                     type, l.n, l.batch_steps[2], l.batch, precision_, CUBLAS_GEMM_DEFAULT);
  }

  const Cublas& api_;
  Handles<cublasHandle_t>& handles_;
  ProductLayout layout_;
  DType dtype_;
  cublasComputeType_t precision_;
  ScratchParts parts_;
  std::size_t workspace_bytes_, workspace_;
  Kernel packers_[2];
  std::size_t packed_[2] = {};
};

// Vectors and integers never come here: MatMul lowers them.
std::optional<Kernel> bind_matmul(Gpu& gpu, const Call& call, const Types& outputs) {
  // cuBLAS accepts k = 0, but does not promise to write the result then.
  if (call.shape(0).back() == 0) return bind_zeros(gpu, outputs[0]);
  CublasProduct product(gpu, call, outputs[0]);
  const std::size_t scratch = product.scratch();
  return Kernel{std::move(product), scratch};
}

}  // namespace

Rules product_rules() { return {{"MatMul", bind_matmul}}; }

}  // namespace spool::detail::cuda
