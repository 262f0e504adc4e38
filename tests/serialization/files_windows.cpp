// Saves beside files that are open, read-only or abandoned.
#include <thread>

#include "files/atomic_write.hpp"
#include "filled_pipe.hpp"
#include "saved_graphs.hpp"

// Its macros and types clash with the tests' names, so it comes last.
#include "files/windows/handles.hpp"

using namespace spool;
using namespace spool::testing;

namespace {

std::intptr_t pipe_as_standard_input(const std::string& bytes) {
  HANDLE read_end = nullptr, write_end = nullptr;
  DWORD count = 0;
  REQUIRE(CreatePipe(&read_end, &write_end, nullptr, 1 << 16));
  REQUIRE(WriteFile(write_end, bytes.data(), bytes.size(), &count, nullptr));
  CloseHandle(write_end);
  SetStdHandle(STD_INPUT_HANDLE, read_end);
  return reinterpret_cast<std::intptr_t>(read_end);
}

// As an editor or a virus scanner opens a file: others may read it, but not replace it.
std::intptr_t hold(const fs::path& path) {
  return spool::detail::create_file(path, GENERIC_READ, FILE_SHARE_READ, OPEN_EXISTING);
}

}  // namespace

FilledPipe::FilledPipe(const std::string& bytes) : read_end_(pipe_as_standard_input(bytes)) {}

fs::path FilledPipe::path() const { return "/dev/stdin"; }

TEST_CASE("a save waits a little for a file that another program has open, and then says so") {
  const Scratch folder;
  const fs::path path = folder / "model.json";
  save(filled(1, 10), path);
  std::optional<detail::OpenFile> held(hold(path));
  CHECK_REFUSES(save(filled(2, 10), path), "model.json", "another program has it open");
  CHECK(value_in(path) == 1);
  CHECK(folder.names().size() == 1);

  const std::jthread closing([&] {
    Sleep(100);
    held.reset();
  });
  save(filled(3, 10), path);
  CHECK(value_in(path) == 3);
}

TEST_CASE("a read-only file is not replaced") {
  const Scratch folder;
  const fs::path path = folder / "model.json";
  save(filled(1), path);
  SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_READONLY);
  CHECK_REFUSES(save(filled(2), path), "read-only");
  CHECK(value_in(path) == 1);
  SetFileAttributesW(path.c_str(), FILE_ATTRIBUTE_NORMAL);
}

TEST_CASE("a save removes what a killed one left, and spares one that is under way") {
  const Scratch folder;
  const fs::path path = spool::save_target(folder / "notes");
  folder.write(spool::detail::temporary_name("notes", 0), "abandoned");
  spool::detail::StagedFile slow(path, spool::detail::Contents::borrowing("slow"));
  spool::save_bytes("quick", path);
  CHECK(contents(path) == "quick");
  slow.commit();
  CHECK(contents(path) == "slow");
  CHECK(folder.names() == std::set<std::string>{"notes"});
}
