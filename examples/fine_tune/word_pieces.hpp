// BERT's uncased tokeniser, for ASCII text.
#pragma once

#include <cctype>
#include <filesystem>
#include <fstream>
#include <spool/error.hpp>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

class WordPieces {
 public:
  using Tokens = std::vector<std::int64_t>;

  /// The file has a piece on each line. One that continues a word starts with "##".
  explicit WordPieces(const std::filesystem::path& vocabulary) {
    std::ifstream file(vocabulary);
    std::int64_t line = 0;
    for (std::string piece; std::getline(file, piece);) tokens_[piece] = line++;
    for (const std::string special : {"[CLS]", "[SEP]", "[UNK]"}) {
      if (!tokens_.contains(special)) throw spool::Error(vocabulary.string() + " is missing, or lacks " + special);
    }
  }

  Tokens operator()(const std::string& sentence) const {
    Tokens tokens = {tokens_.at("[CLS]")};
    std::string word;
    for (const unsigned char letter : sentence + ' ') {
      if (std::isspace(letter) || std::ispunct(letter)) add_word(std::exchange(word, ""), tokens);
      if (std::ispunct(letter)) {
        add_word({static_cast<char>(letter)}, tokens);
      } else if (!std::isspace(letter)) {
        word += static_cast<char>(std::tolower(letter));
      }
    }
    tokens.push_back(tokens_.at("[SEP]"));
    return tokens;
  }

 private:
  // Takes the longest piece that fits, again and again.
  void add_word(const std::string& word, Tokens& tokens) const {
    const std::size_t before = tokens.size();
    for (std::size_t begin = 0, end = word.size(); begin < word.size();) {
      if (begin == end) {
        tokens.resize(before);
        return tokens.push_back(tokens_.at("[UNK]"));
      }
      const auto piece = tokens_.find((begin > 0 ? "##" : "") + word.substr(begin, end - begin));
      if (piece == tokens_.end()) {
        --end;
      } else {
        tokens.push_back(piece->second);
        begin = std::exchange(end, word.size());
      }
    }
  }

  std::unordered_map<std::string, std::int64_t> tokens_;
};
