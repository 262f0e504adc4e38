#include "console.hpp"

#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <initializer_list>

#ifdef _WIN32
#include <fcntl.h>
#include <io.h>
#include <windows.h>
#endif

namespace spool::cli {
namespace {

std::atomic<bool> interrupted{false};

// Windows restores the default before it calls a handler.
void note_interrupt(int signal) {
  interrupted = true;
  std::signal(signal, note_interrupt);
}

}  // namespace

#ifdef _WIN32

constexpr int kEndRequest = SIGBREAK;

// Arguments and file names are UTF-8 by the manifest in cmake/.
Console::Console() : code_page_(GetConsoleOutputCP()) {
  SetConsoleOutputCP(CP_UTF8);
  for (std::FILE* stream : {stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
}

// The console outlives the program.
Console::~Console() { SetConsoleOutputCP(code_page_); }

bool is_closed_pipe() { return errno == EPIPE || _doserrno == ERROR_NO_DATA || _doserrno == ERROR_BROKEN_PIPE; }

#else

constexpr int kEndRequest = SIGTERM;

Console::Console() {
  for (const int signal : {SIGPIPE, SIGXFSZ}) std::signal(signal, SIG_IGN);
}

Console::~Console() = default;

bool is_closed_pipe() { return errno == EPIPE; }

#endif

void catch_interrupts() {
  for (const int signal : {SIGINT, kEndRequest}) std::signal(signal, note_interrupt);
}

void catch_first_interrupt() {
  std::signal(SIGINT, [](int) {
    interrupted = true;
    std::signal(SIGINT, SIG_DFL);
  });
}

bool was_interrupted() { return interrupted; }

}  // namespace spool::cli
