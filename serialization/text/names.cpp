#include <spool/names.hpp>

#include "runtime/text.hpp"

namespace spool {
namespace {

/// Every `step`th code from `first` to `last` is a capital, whose small letter is `offset` further on.
struct Capitals {
  int first, last, step, offset;
};

// Latin-1, Latin Extended-A, Greek and Cyrillic.
constexpr Capitals kCapitals[] = {{0xC0, 0xD6, 1, 32},   {0xD8, 0xDE, 1, 32},   {0x100, 0x12E, 2, 1},
                                  {0x132, 0x136, 2, 1},  {0x139, 0x147, 2, 1},  {0x14A, 0x176, 2, 1},
                                  {0x179, 0x17D, 2, 1},  {0x391, 0x3A1, 1, 32}, {0x3A3, 0x3AB, 1, 32},
                                  {0x400, 0x40F, 1, 80}, {0x410, 0x42F, 1, 32}};

int small_letter(int code) {
  for (const Capitals& run : kCapitals) {
    if (code >= run.first && code <= run.last && (code - run.first) % run.step == 0) return code + run.offset;
  }
  return code;
}

}  // namespace

std::string did_you_mean(std::string_view name, const std::vector<std::string>& candidates) {
  return detail::suggestion(name, candidates);
}

std::string case_folded(std::string_view name) {
  std::string folded(name);
  for (std::size_t at = 0; at < folded.size(); ++at) {
    char& lead = folded[at];
    if (lead >= 'A' && lead <= 'Z') lead += 'a' - 'A';
    // All the other letters here take two bytes of UTF-8, in either case.
    char& next = folded[at + 1];
    if ((lead & 0xE0) != 0xC0 || (next & 0xC0) != 0x80) continue;
    const int code = small_letter((lead & 0x1F) << 6 | (next & 0x3F));
    lead = static_cast<char>(0xC0 | code >> 6);
    next = static_cast<char>(0x80 | (code & 0x3F));
  }
  return folded;
}

}  // namespace spool
