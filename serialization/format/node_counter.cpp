#include "format/node_counter.hpp"

#include "files/limits.hpp"
#include "text/encoding.hpp"

namespace spool::detail {
namespace {

constexpr std::size_t kCountedPiece = 1 << 16;

constexpr std::uint64_t pushed(std::uint64_t word, char byte) { return word << 8 | static_cast<unsigned char>(byte); }

constexpr std::uint64_t word_of(std::string_view key) {
  std::uint64_t word = '"';
  for (const char byte : key) word = pushed(word, byte);
  return word;
}

bool may_have_too_many_nodes(std::uint64_t bytes) {
  constexpr std::string_view kMinNodeLength = R"({"op":"A","inputs":[],"outputs":["a"]})";
  return bytes / kMinNodeLength.size() > static_cast<std::uint64_t>(file_limits().nodes);
}

// Goes through JSON piece by piece, in constant memory.
class NodeCounter {
 public:
  /// Throws once the text so far has more nodes than the limit allows.
  void feed(std::string_view piece);

 private:
  enum class State : std::uint8_t { between, string, escape, slash, line_comment, block_comment, star };

  const char* skip_between(const char* at, const char* end);
  const char* skip_string(const char* at, const char* end);

  State state_ = State::between;
  /// The last bytes of the latest string, with its opening quote.
  std::uint64_t word_ = 0;
  std::int64_t depth_ = 0;
  bool in_nodes_ = false;
  std::int64_t count_ = 0;
};

const char* NodeCounter::skip_string(const char* at, const char* end) {
  std::uint64_t word = word_;
  for (; at != end && *at != '"' && *at != '\\'; ++at) word = pushed(word, *at);
  word_ = word;
  state_ = at == end ? State::string : *at++ == '"' ? State::between : State::escape;
  return at;
}

const char* NodeCounter::skip_between(const char* at, const char* end) {
  // The root, "nodes" and a node make three levels, and each subgraph adds four.
  constexpr std::int64_t kNodeDepth = 3, kSubgraphDepth = 4;
  constexpr std::uint64_t kNodes = word_of("nodes"), kOp = word_of("op");
  while (at != end && state_ == State::between) {
    const char byte = *at++;
    if (byte == '"') {
      word_ = word_of("");
      at = skip_string(at, end);
    } else if (byte == ':') {
      if (depth_ == 1) in_nodes_ = word_ == kNodes;
      if (word_ == kOp && in_nodes_ && depth_ % kSubgraphDepth == kNodeDepth) ++count_;
    } else if (byte == '/') {
      state_ = State::slash;
    } else {
      depth_ += (byte == '[' || byte == '{') - (byte == ']' || byte == '}');
    }
  }
  return at;
}

void NodeCounter::feed(std::string_view piece) {
  for (const char *at = piece.data(), *end = at + piece.size(); at != end;) {
    if (state_ == State::between || state_ == State::string) {
      at = state_ == State::between ? skip_between(at, end) : skip_string(at, end);
      continue;
    }
    const char byte = *at++;
    if (state_ == State::escape) {
      word_ = ~std::uint64_t{0};
      state_ = State::string;
    } else if (state_ == State::slash) {
      state_ = byte == '*' ? State::block_comment : State::line_comment;
    } else if (state_ == State::line_comment) {
      if (byte == '\n' || byte == '\r') state_ = State::between;
    } else {
      state_ = state_ == State::star && byte == '/' ? State::between : byte == '*' ? State::star : State::block_comment;
    }
  }
  require_within(&FileLimits::nodes, count_, "the graph");
}

}  // namespace

void check_node_count(const FileBytes& json) {
  if (!may_have_too_many_nodes(json.size()) || is_utf16(json.part(0, 2).copy())) return;
  NodeCounter counter;
  for (ByteStream stream = json.stream(); stream.left() > 0;) counter.feed(stream.take(kCountedPiece));
}

}  // namespace spool::detail
