// Files of named tensors: safetensors, and NumPy's .npz, which is a zip archive of .npy files.
#include <spool/data.hpp>

#include "files/atomic_write.hpp"
#include "files/limits.hpp"
#include "files/zip.hpp"
#include "json/writing.hpp"
#include "tensors/npy.hpp"
#include "tensors/raw_array.hpp"
#include "tensors/safetensors.hpp"
#include "text/error_context.hpp"

namespace spool {

using namespace detail;

namespace {

constexpr std::string_view kMemberExtension = ".npy";

std::string array_name(const ZipMember& member) {
  return member.name.substr(
      0, member.name.size() - (member.name.ends_with(kMemberExtension) ? kMemberExtension.size() : 0));
}

template <class Visit>
void for_each_member(const std::vector<ZipMember>& members, const Visit& visit) {
  for (const ZipMember& member : members) {
    within([&] { return text("member \"{}\"", member.name); }, [&] { visit(member); });
  }
}

NamedTensors decode_npz(const FileBytes& archive, NarrowTypes narrow, const WantedTensors& wanted) {
  std::vector<ZipMember> members = zip_members(archive);
  // Zipping by hand adds these.
  std::erase_if(members, [](const ZipMember& member) {
    return member.name.ends_with('/') || member.name.starts_with("__MACOSX/");
  });
  for_each_member(members, [](const ZipMember& member) {
    if (member.name.ends_with("data.pkl")) fail("this is a PyTorch pickle: save it with safetensors.torch.save_file");
    if (member.name == "xl/workbook.xml") fail("this is an Excel workbook: save it as CSV");
  });
  NamedTensors tensors;
  if (wanted) {
    const auto is_unwanted = [&](const ZipMember& member) { return !wanted->contains(array_name(member)); };
    for (const ZipMember& member : members) {
      if (is_unwanted(member)) tensors.emplace(array_name(member), Tensor());
    }
    std::erase_if(members, is_unwanted);
  }

  MemoryBudget memory;
  for_each_member(members, [&](const ZipMember& member) {
    ByteStream stream = member.contents();
    memory.add(read_npy_header(stream, narrow).bytes_in_memory());
  });
  for_each_member(members, std::mem_fn(&ZipMember::check_size));
  for_each_member(members, [&](const ZipMember& member) {
    ByteStream stream = member.contents();
    if (!tensors.emplace(array_name(member), read_npy_header(stream, narrow).read(stream)).second)
      fail("the archive has it twice");
  });
  return tensors;
}

NamedTensors decode_tensors(const FileBytes& file, NarrowTypes narrow, const WantedTensors& wanted = {}) {
  if (file.starts_with(kNpyMagic)) fail("this is an .npy file, whose one array has no name: use numpy.savez");
  return is_zip(file) ? decode_npz(file, narrow, wanted) : decode_safetensors(file, narrow, wanted);
}

Contents encode_npz(const NamedTensors& tensors, bool compress) {
  ZipWriter archive;
  for (const auto& [name, tensor] : tensors)
    archive.add(text("{}{}", name, kMemberExtension), encode_npy(tensor), compress);
  return std::move(archive).finish();
}

Contents encode(const NamedTensors& tensors, const std::filesystem::path& extension, TensorFileOptions options) {
  for (const auto& named : tensors) {
    // Both formats need names in UTF-8, which json_of() checks.
    within("tensor " + json_of(named.first), [&] { check_concrete(named.second); });
  }
  if (extension == ".npz") return encode_npz(tensors, options.compress);
  if (extension != ".safetensors") fail("the name must end in .safetensors or .npz");
  if (options.compress) fail("only an .npz file can be compressed");
  if (tensors.contains(std::string(kSafetensorsMetadata))) fail("no tensor may be named \"{}\"", kSafetensorsMetadata);
  return encode_safetensors(tensors);
}

}  // namespace

NamedTensors load_tensors(const std::filesystem::path& path, NarrowTypes narrow) {
  const FileBytes file = FileBytes::open(path);
  return within(path.string(), [&] { return decode_tensors(file, narrow); });
}

NamedTensors tensors_from_bytes(std::string_view bytes, NarrowTypes narrow) {
  return decode_tensors(FileBytes(bytes), narrow);
}

std::variant<NamedTensors, Table> load_data_file(const std::filesystem::path& path, const WantedTensors& wanted) {
  const FileBytes file = FileBytes::open(path);
  const bool named_as_tensors = path.extension() == ".npz" || path.extension() == ".safetensors";
  if (named_as_tensors || is_zip(file) || is_safetensors(file) || file.starts_with(kNpyMagic)) {
    return within(path.string(), [&] { return decode_tensors(file, NarrowTypes::widen, wanted); });
  }
  return Table::from_csv(within(path.string(), [&] { return file.copy(); }), path.string());
}

void save_tensors(const NamedTensors& tensors, const std::filesystem::path& path, TensorFileOptions options) {
  write_file(path, within("cannot write " + path.string(), [&] { return encode(tensors, path.extension(), options); }));
}

}  // namespace spool
