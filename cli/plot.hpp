// Charts as SVG files.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace spool::cli {

struct Series {
  /// Its name in the legend. Without one it is not listed.
  std::string label;
  /// A pair with a NaN or an infinity leaves a gap.
  std::vector<double> x, y;
  /// Dots, or else a line through the pairs in the order given.
  bool points = false;
};

struct Panel {
  std::string title, x_label, y_label;
  std::vector<Series> series;
};

/// Draws the panels one above another. The save is atomic.
void write_plot(const std::filesystem::path& path, const std::vector<Panel>& panels);

}  // namespace spool::cli
