// What the program asks of the system's terminal and signals.
#pragma once

namespace spool::cli {

/// While this lives, output is UTF-8 with plain line feeds, and a closed pipe or a limit on file sizes is an error from
/// a write, and not the end of the process.
class Console {
 public:
  Console();
  Console(const Console&) = delete;
  Console& operator=(const Console&) = delete;
  ~Console();  // NOLINT(performance-trivially-destructible): it has work to do on Windows

 private:
  [[maybe_unused]] unsigned code_page_ = 0;
};

/// Whether the write that has just failed did so because the reader has gone.
bool is_closed_pipe();

/// From now on, Ctrl-C only makes was_interrupted() true. So does a request to end, as from `kill` or Ctrl-Break.
void catch_interrupts();
/// The same for the first Ctrl-C alone. A second one ends the program.
void catch_first_interrupt();
bool was_interrupted();

}  // namespace spool::cli
