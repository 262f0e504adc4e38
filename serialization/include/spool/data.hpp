// Weights and data sets in other programs' formats. docs/data-files.md describes what is read.
#pragma once

#include <filesystem>
#include <map>
#include <memory>
#include <spool/io.hpp>
#include <string>
#include <string_view>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

using NamedTensors = std::map<std::string, Tensor>;

/// Reads a safetensors file or a NumPy .npz archive. float16 and bfloat16 widen to float32, and narrow and unsigned
/// integers to int32 or int64.
NamedTensors load_tensors(const std::filesystem::path& path);

struct TensorFileOptions {
  /// Deflates an .npz archive, as numpy.savez_compressed does.
  bool compress = false;
};

/// Writes a .safetensors or .npz file, as the path's extension says. The save is atomic.
void save_tensors(const NamedTensors& tensors, const std::filesystem::path& path, TensorFileOptions options = {});

/// Writes a NumPy array, which load_npy() reads. The save is atomic.
void save_npy(const Tensor& tensor, const std::filesystem::path& path);

/// Reads an IDX file, as MNIST comes in, gzipped or not. If `path` does not exist, `path`.gz is read.
/// Bytes and other integers become int32.
Tensor load_idx(const std::filesystem::path& path);

/// What to do with a cell that is empty, or says NA, NaN or the like.
enum class Missing { refuse, nan };

namespace detail {
struct Sheet;
}

/// The columns of a CSV file. Only those asked for need to hold numbers. Errors name the file, line and column.
class Table {
 public:
  /// Finds the separator, the decimal mark and the header line by itself.
  static Table load(const std::filesystem::path& path);

  /// The header's names, in file order.
  std::vector<std::string> names() const;
  /// The rows under the header that are not empty.
  std::int64_t rows() const;
  /// Letter case counts only where it tells two columns apart.
  bool has(std::string_view name) const;
  /// A vector of rows() numbers. A type that has no NaN always refuses a missing cell.
  Tensor column(std::string_view name, DType dtype = float64, Missing missing = Missing::refuse) const;
  /// The line of the file, counted from 1, on which a row starts. Rows count from 0.
  std::int64_t line_of(std::int64_t row) const;

 private:
  explicit Table(std::shared_ptr<const detail::Sheet> sheet) : sheet_(std::move(sheet)) {}

  std::shared_ptr<const detail::Sheet> sheet_;
};

}  // namespace spool
SPOOL_API_END
