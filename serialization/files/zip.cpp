// The records and their fields are those of PKWARE's APPNOTE.TXT.
#include "files/zip.hpp"

#include <algorithm>
#include <cstring>

#include "files/compression.hpp"
#include "text/error_context.hpp"

namespace spool::detail {
namespace {

using U16 = std::uint16_t;
using U32 = std::uint32_t;
using U64 = std::uint64_t;

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kDirectoryEntry = "PK\1\2";
constexpr std::string_view kEnd = "PK\5\6";
constexpr std::string_view kEnd64 = "PK\6\6";
constexpr std::string_view kEnd64Locator = "PK\6\7";
constexpr std::size_t kLocatorSize = 20;

constexpr U16 kStored = 0;
constexpr U16 kDeflated = 8;
constexpr U16 kEncryptedFlag = 1;
constexpr U16 kUtf8Flag = 1 << 11;
constexpr U16 kZip64Version = 45;
constexpr U16 kZip64Extra = 1;
/// In place of a size or an offset that is among the zip64 extras.
constexpr U32 kSeeZip64 = UINT32_MAX;

[[noreturn]] void fail_damaged() { fail("the zip archive is cut short or damaged"); }

class Cursor {
 public:
  explicit Cursor(std::string_view bytes, U64 offset = 0) : rest_(bytes) { take(offset); }

  bool done() const { return rest_.empty(); }
  std::string_view take(U64 count) {
    if (count > rest_.size()) fail_damaged();
    return std::exchange(rest_, rest_.substr(count)).substr(0, count);
  }
  template <class T>
  T read() {
    T value;
    std::memcpy(&value, take(sizeof value).data(), sizeof value);
    return value;
  }
  void expect(std::string_view signature) {
    if (take(signature.size()) != signature) fail_damaged();
  }

 private:
  std::string_view rest_;
};

struct Member {
  std::string_view name;
  U16 flags;
  U16 method;
  U32 crc;
  U64 packed_size;
  U64 size;
  U64 offset;
};

FileBytes exact_part(const FileBytes& archive, U64 offset, U64 size) {
  if (!archive.has(offset, size)) fail_damaged();
  return archive.part(offset, size);
}

std::string read_directory(const FileBytes& archive) {
  constexpr U64 kMaxTailLength = kLocatorSize + 22 + UINT16_MAX;  // The end record may have a comment.
  constexpr U64 kEnd64Size = 56;
  const std::string tail = archive.part(archive.size() - std::min(archive.size(), kMaxTailLength)).copy();
  const std::size_t end = tail.rfind(kEnd);
  if (end == std::string::npos) fail_damaged();
  Cursor record(tail, end + 12);  // Past the signature, the disks and the counts.
  U64 size = record.read<U32>();
  U64 offset = record.read<U32>();
  if (end >= kLocatorSize && std::string_view(tail).substr(end - kLocatorSize).starts_with(kEnd64Locator)) {
    const std::string end64 = exact_part(archive, Cursor(tail, end - kLocatorSize + 8).read<U64>(), kEnd64Size).copy();
    record = Cursor(end64);
    record.expect(kEnd64);
    record.take(36);  // Its own size, the versions, the disks and the counts.
    size = record.read<U64>();
    offset = record.read<U64>();
  }
  const FileBytes directory = exact_part(archive, offset, size);
  if (size > 0 && !directory.starts_with(kDirectoryEntry)) fail_damaged();
  return directory.copy();
}

Member read_entry(Cursor& directory) {
  Member member{};
  directory.expect(kDirectoryEntry);
  directory.take(4);  // Versions.
  member.flags = directory.read<U16>();
  member.method = directory.read<U16>();
  directory.take(4);  // Time and date.
  member.crc = directory.read<U32>();
  member.packed_size = directory.read<U32>();
  member.size = directory.read<U32>();
  const U16 name_size = directory.read<U16>();
  const U16 extras_size = directory.read<U16>();
  const U16 comment_size = directory.read<U16>();
  directory.take(8);  // Disk and attributes.
  member.offset = directory.read<U32>();
  member.name = directory.take(name_size);
  for (Cursor extras(directory.take(extras_size)); !extras.done();) {
    const U16 kind = extras.read<U16>();
    Cursor extra(extras.take(extras.read<U16>()));
    for (U64* field : {&member.size, &member.packed_size, &member.offset}) {
      if (kind == kZip64Extra && *field == kSeeZip64) *field = extra.read<U64>();
    }
  }
  directory.take(comment_size);
  return member;
}

// Where the packed bytes start.
U64 skip_local_header(const FileBytes& archive, const Member& member) {
  if (member.flags & kEncryptedFlag) fail("it is encrypted");
  if (member.method != kStored && member.method != kDeflated) {
    fail("compression method {} is not supported, only stored and deflated", member.method);
  }
  constexpr U64 kFixedSize = 30;
  const std::string header = exact_part(archive, member.offset, kFixedSize + member.name.size()).copy();
  Cursor local(header);
  local.expect(kLocalHeader);
  local.take(22);  // What the directory has too.
  const U16 name_size = local.read<U16>();
  const U16 extras_size = local.read<U16>();
  if (local.take(name_size) != member.name) fail_damaged();
  return member.offset + header.size() + extras_size;
}

template <class... Fields>
std::string pack(Fields... fields) {
  std::string bytes;
  (bytes.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  return bytes;
}

}  // namespace

bool is_zip(const FileBytes& file) {
  return file.starts_with(kLocalHeader) || file.starts_with(kEnd) || file.starts_with(kEnd64);
}

std::vector<ZipMember> zip_members(const FileBytes& archive) {
  const std::string directory = read_directory(archive);
  std::vector<Member> entries;
  for (Cursor cursor(directory); !cursor.done();) entries.push_back(read_entry(cursor));
  std::sort(entries.begin(), entries.end(), [](const Member& a, const Member& b) { return a.offset < b.offset; });
  std::vector<ZipMember> members;
  U64 end = 0;
  for (const Member& entry : entries) {
    within([&] { return text("member \"{}\"", entry.name); },
           [&] {
             if (entry.offset < end) fail("it overlaps member \"{}\"", members.back().name);
             const U64 start = skip_local_header(archive, entry);
             members.push_back({std::string(entry.name), exact_part(archive, start, entry.packed_size),
                                entry.method == kDeflated, entry.crc, entry.size});
             if (entry.method == kStored && entry.size != entry.packed_size) fail_damaged();
             end = start + entry.packed_size;
           });
  }
  return members;
}

void ZipMember::check_size() const {
  if (is_deflated) check_inflated_size(packed, CompressedFormat::deflate, size);
}

ByteStream ZipMember::contents() const {
  ByteStream unchecked = is_deflated ? inflating(packed, CompressedFormat::deflate, size) : packed.stream();
  return {size,
          [stream = std::move(unchecked), expected = crc, found = U32{0}](std::span<char> into, bool last) mutable {
            stream.read(into);
            found = crc32_of({into.data(), into.size()}, found);
            if (last && found != expected) fail("it does not match its checksum");
          }};
}

void ZipWriter::add(std::string_view name, const Contents& contents, bool compress) {
  constexpr U16 kFirstDayOf1980 = 0x21;
  if (name.size() > UINT16_MAX) fail("its name is too long for a zip archive");
  Contents packed = compress ? deflated(contents.joined()) : contents;
  U32 crc = 0;
  contents.write([&](std::string_view bytes) { crc = bytes.empty() ? crc : crc32_of(bytes, crc); });
  const std::string shared = pack(kZip64Version, kUtf8Flag, compress ? kDeflated : kStored, U16{0}, kFirstDayOf1980,
                                  crc, kSeeZip64, kSeeZip64, static_cast<U16>(name.size()));
  const std::string sizes = pack(U64{contents.size()}, U64{packed.size()});

  const std::string entry_extra = pack(kZip64Extra, U16{24}) + sizes + pack(U64{archive_.size()});
  directory_.append(kDirectoryEntry).append(pack(kZip64Version)).append(shared);
  // No comment, disk or attributes.
  directory_.append(pack(static_cast<U16>(entry_extra.size()), U16{0}, U16{0}, U16{0}, U32{0}, kSeeZip64));
  directory_.append(name).append(entry_extra);

  const std::string local_extra = pack(kZip64Extra, U16{16}) + sizes;
  archive_.append(std::string(kLocalHeader)).append(shared).append(pack(static_cast<U16>(local_extra.size())));
  archive_.append(std::string(name)).append(local_extra).append(std::move(packed));
  ++count_;
}

Contents ZipWriter::finish() && {
  constexpr U64 kRestOfEnd64 = 44;
  const U64 offset = archive_.size();
  const U64 size = directory_.size();
  // NumPy knows an empty archive only by the plain end record at its start.
  if (count_ > 0) {
    archive_.append(directory_).append(std::string(kEnd64));
    archive_.append(pack(kRestOfEnd64, kZip64Version, kZip64Version, U32{0}, U32{0}, count_, count_, size, offset));
    archive_.append(std::string(kEnd64Locator)).append(pack(U32{0}, offset + size, U32{1}));
  }
  const auto count = static_cast<U16>(std::min<U64>(count_, UINT16_MAX));
  const auto capped = [](U64 value) { return static_cast<U32>(std::min<U64>(value, kSeeZip64)); };
  archive_.append(std::string(kEnd)).append(pack(U16{0}, U16{0}, count, count, capped(size), capped(offset), U16{0}));
  return std::move(archive_);
}

}  // namespace spool::detail
