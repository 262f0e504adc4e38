// A save treats the file that it replaces as a write in place would: links, owners, groups and permissions.
#include <grp.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "saves.hpp"

namespace spool::testing {
namespace {

// None of these needs an account.
constexpr uid_t kSaver = 61001, kColleague = 61002;
constexpr gid_t kSaversGroup = 61003, kTeam = 61004, kOtherTeam = 61005;

void set_access(const fs::path& path, uid_t owner, gid_t group, mode_t mode) {
  REQUIRE((chown(path.c_str(), owner, group) == 0 && chmod(path.c_str(), mode) == 0));
}

void set_access_of_all(const Scratch& folder, uid_t owner, gid_t group, mode_t mode) {
  for (const std::string& name : folder.names()) set_access(folder / name, owner, group, mode);
}

void check_access_of_all(const Scratch& folder, uid_t owner, gid_t group, mode_t mode) {
  for (const std::string& name : folder.names()) {
    CAPTURE(name);
    struct stat status {};
    REQUIRE(stat((folder / name).c_str(), &status) == 0);
    CHECK(status.st_uid == owner);
    CHECK(status.st_gid == group);
    CHECK((status.st_mode & ALLPERMS) == mode);
  }
}

// Runs `work` in a child process, as a member of kTeam without root's privileges. Gives the message of its Error.
std::string error_of_saver(const std::function<void()>& work) {
  int ends[2];
  REQUIRE(pipe(ends) == 0);
  const pid_t child = fork();
  if (child == 0) {
    if (setgroups(1, &kTeam) != 0 || setgid(kSaversGroup) != 0 || setuid(kSaver) != 0) _exit(1);
    try {
      work();
    } catch (const Error& error) {
      if (write(ends[1], error.what(), std::string_view(error.what()).size()) < 0) _exit(1);
    }
    _exit(0);
  }
  close(ends[1]);
  std::string message;
  for (char c = 0; read(ends[0], &c, 1) == 1;) message += c;
  close(ends[0]);
  int status = -1;
  REQUIRE((waitpid(child, &status, 0) == child && status == 0));
  return message;
}

TEST_CASE("each kind of save follows links to a file that does not exist yet") {
  const Graph graph = model_of_version(1);
  for (const auto& kind : every_kind_of_save()) {
    CAPTURE(kind.first);
    const Scratch links, store;
    fs::create_symlink("second", links / kind.first);
    fs::create_symlink(fs::relative(store.path(), links.path()) / kind.first, links / "second");
    kind.second(graph, links / kind.first);
    CHECK((fs::is_symlink(links / kind.first) && fs::is_symlink(links / "second")));
    CHECK(fs::is_regular_file(fs::symlink_status(store / kind.first)));
    if (kind.first == "model.json") CHECK(near(load(links / kind.first).parameter("w"), graph.parameter("w"), 0));
  }
  const Scratch folder;
  fs::create_symlink("absent/model.json", folder / "astray.json");
  CHECK_REFUSES(save(graph, folder / "astray.json"), "cannot write", "absent");
  fs::create_symlink("loop.json", folder / "loop.json");
  CHECK_REFUSES(save(graph, folder / "loop.json"), "loop.json", "symbolic links");
}

TEST_CASE("each kind of save refuses a file that nobody may write") {
  for (const auto& kind : every_kind_of_save()) {
    CAPTURE(kind.first);
    const Scratch folder;
    kind.second(model_of_version(1), folder / kind.first);
    const Listing old = listing_of(folder);
    const std::string name = kind.first == "model.c" ? "model.h" : kind.first;
    fs::permissions(folder / name, fs::perms::owner_read);
    CHECK_REFUSES(kind.second(model_of_version(2), folder / kind.first), name, "read-only");
    CHECK((listing_of(folder) == old));
  }
}

TEST_CASE("each kind of save keeps the group, and refuses a file that is another user's") {
  if (const Scratch probe; chown(probe.path().c_str(), kSaver, kTeam) != 0) {
    MESSAGE("skipped: only root can act as other users");
    return;
  }
  const Graph first = model_of_version(1), second = model_of_version(2);
  for (const auto& kind : every_kind_of_save()) {
    CAPTURE(kind.first);
    const Scratch folder;
    set_access(folder.path(), kSaver, kSaversGroup, 0755);
    const auto save_second = [&] { kind.second(second, folder / kind.first); };
    save_second();
    const Listing next = listing_of(folder);
    set_access_of_all(folder, kColleague, kTeam, 0640);
    kind.second(first, folder / kind.first);
    check_access_of_all(folder, kColleague, kTeam, 0640);

    const Listing old = listing_of(folder);
    CHECK(contains(error_of_saver(save_second), "read-only"));
    set_access_of_all(folder, kSaver, kOtherTeam, 0660);
    CHECK(contains(error_of_saver(save_second), "could not keep its group"));
    CHECK((listing_of(folder) == old));

    set_access_of_all(folder, kColleague, kTeam, 0660);
    CHECK(error_of_saver(save_second) == "");
    check_access_of_all(folder, kSaver, kTeam, 0660);
    CHECK((listing_of(folder) == next));
    // This group has no rights that others lack.
    set_access_of_all(folder, kSaver, kOtherTeam, 0644);
    CHECK(error_of_saver(save_second) == "");
  }
}

TEST_CASE_FIXTURE(Scratch, "a save keeps an access control list") {
  constexpr const char* kName = "system.posix_acl_access";
  // A version, and then a tag, permissions and an id for each of: the owner, one user, the group, the mask and others.
  const std::string list = bytes_of<std::uint32_t>(
      {2, 0x60001, ~0U, 0x60002, static_cast<std::uint32_t>(getuid()), 0x00004, ~0U, 0x60010, ~0U, 0x00020, ~0U});
  const fs::path file = write("model.json", "old");
  if (setxattr(file.c_str(), kName, list.data(), list.size(), 0) != 0) {
    MESSAGE("skipped: this file system has no access control lists");
    return;
  }
  save(model_of_version(1), file);
  for (const std::string& name : names()) {
    std::string kept(list.size(), '\0');
    CHECK(getxattr((*this / name).c_str(), kName, kept.data(), kept.size()) == std::ssize(list));
    CHECK((kept == list));
  }
}

}  // namespace
}  // namespace spool::testing
