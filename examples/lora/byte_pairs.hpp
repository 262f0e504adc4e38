// GPT-2's tokeniser, which merges pairs of bytes. It takes every character beyond ASCII for a letter.
#pragma once

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <map>
#include <spool/error.hpp>
#include <string>
#include <vector>

class BytePairs {
 public:
  using Tokens = std::vector<std::int64_t>;

  /// The list of merges is the whole vocabulary: token 256 + n is the result of merge n.
  explicit BytePairs(const std::filesystem::path& merges) {
    // The printable bytes come first. The file spells those as themselves, and the rest as the characters from 256 on.
    std::map<std::string, std::int64_t> by_spelling;
    int unprintable = 256;
    for (const bool printable : {true, false}) {
      for (int byte = 0; byte < 256; ++byte) {
        if (printable != ((byte > 32 && byte < 127) || (byte > 160 && byte != 173))) continue;
        by_spelling[utf8(printable ? byte : unprintable++)] = of_byte_[static_cast<char>(byte)] = std::ssize(texts_);
        texts_.emplace_back(1, static_cast<char>(byte));
      }
    }
    std::ifstream file(merges);
    if (std::string version; !std::getline(file, version)) throw spool::Error("cannot read " + merges.string());
    for (std::string left, right; file >> left >> right;) {
      if (!by_spelling.contains(left) || !by_spelling.contains(right))
        throw spool::Error(merges.string() + " is not a list of merges");
      const std::pair pair(by_spelling[left], by_spelling[right]);
      by_spelling[left + right] = merged_[pair] = std::ssize(texts_);
      texts_.push_back(texts_[pair.first] + texts_[pair.second]);
    }
  }

  /// The token that ends a document.
  std::int64_t end_of_text() const { return std::ssize(texts_); }
  const std::string& decode(std::int64_t token) const { return texts_.at(token); }

  Tokens encode(std::string_view text) const {
    Tokens tokens;
    while (!text.empty()) {
      const std::string_view word = text.substr(0, word_length(text));
      const Tokens own = encode_word(word);
      tokens.insert(tokens.end(), own.begin(), own.end());
      text.remove_prefix(word.size());
    }
    return tokens;
  }

 private:
  enum class Kind { letter, digit, space, other };

  static Kind kind_of(unsigned char c) {
    if (c > 127 || std::isalpha(c) != 0) return Kind::letter;
    return std::isdigit(c) != 0 ? Kind::digit : std::isspace(c) != 0 ? Kind::space : Kind::other;
  }

  static std::string utf8(int code) {
    if (code < 128) return {static_cast<char>(code)};
    return {static_cast<char>(0xC0 | code >> 6), static_cast<char>(0x80 | (code & 63))};
  }

  // A word is an English ending, or a run of one kind of character with the space before it.
  static std::size_t word_length(std::string_view text) {
    for (const std::string_view ending : {"'s", "'t", "'re", "'ve", "'m", "'ll", "'d"}) {
      if (text.starts_with(ending)) return ending.size();
    }
    std::size_t end = text.size() > 1 && text[0] == ' ' ? 1 : 0;
    const Kind kind = kind_of(text[end]);
    while (end < text.size() && kind_of(text[end]) == kind) ++end;
    return kind == Kind::space && end > 1 && end < text.size() ? end - 1 : end;
  }

  // Makes the earliest merge that applies, until none does.
  Tokens encode_word(std::string_view word) const {
    Tokens tokens;
    for (const char byte : word) tokens.push_back(of_byte_.at(byte));
    while (true) {
      std::pair<std::int64_t, std::ptrdiff_t> best(end_of_text(), 0);
      for (std::ptrdiff_t i = 1; i < std::ssize(tokens); ++i) {
        if (const auto merge = merged_.find({tokens[i - 1], tokens[i]}); merge != merged_.end())
          best = std::min(best, {merge->second, i});
      }
      if (best.second == 0) return tokens;
      tokens[best.second - 1] = best.first;
      tokens.erase(tokens.begin() + best.second);
    }
  }

  std::vector<std::string> texts_;
  std::map<char, std::int64_t> of_byte_;
  std::map<std::pair<std::int64_t, std::int64_t>, std::int64_t> merged_;
};
