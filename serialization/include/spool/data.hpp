// Weights and data sets in other programs' formats. docs/data-files.md describes what is read.
#pragma once

#include <filesystem>
#include <iosfwd>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <spool/io.hpp>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

SPOOL_API_BEGIN
namespace spool {

/// Tensors by name, as a file holds them or a Trainer takes them.
using NamedTensors = std::map<std::string, Tensor>;

/// Reads a safetensors file or a NumPy .npz archive. By default float16 and bfloat16 widen to float32, and narrow and
/// unsigned integers to int32 or int64. Like every reader, it throws for a file that is malformed or past
/// file_limits(), and names the cause.
NamedTensors load_tensors(const std::filesystem::path& path, NarrowTypes narrow = NarrowTypes::widen);

/// The same from a file's bytes. The tensors do not refer to them afterwards.
NamedTensors tensors_from_bytes(std::string_view bytes, NarrowTypes narrow = NarrowTypes::widen);

/// What load_npy() gives, from a file's bytes.
Tensor from_npy(std::string_view bytes, NarrowTypes narrow = NarrowTypes::widen);

/// Options of save_tensors().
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

/// The same from a file's bytes.
Tensor from_idx(std::string_view bytes);

/// The rest of a stream, for the readers that take bytes. Throws once that is past the limit on memory.
std::string read_stream(std::istream& stream);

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
  /// The same from a file's bytes. Errors call it `name`.
  static Table from_csv(std::string_view bytes, std::string_view name = "CSV");

  /// The header's names, in file order.
  std::vector<std::string> names() const;
  /// The rows of data under the header.
  std::int64_t rows() const;
  /// Messages for the user about lines that were left out though they look like rows: totals, rows that are commented
  /// out, and rows of empty cells.
  const std::vector<std::string>& notices() const;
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

/// The names of the tensors to read, or no value for all of them.
using WantedTensors = std::optional<std::set<std::string>>;

/// Reads tensors or CSV, whichever the file holds. It is opened only once, so it may be a pipe. Tensors that are not
/// `wanted` may be of any type, and are listed with a Tensor that is not defined().
std::variant<NamedTensors, Table> load_data_file(const std::filesystem::path& path, const WantedTensors& wanted = {});

}  // namespace spool
SPOOL_API_END
