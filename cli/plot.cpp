#include "plot.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <set>
#include <spool/error.hpp>
#include <spool/saving.hpp>

namespace spool::cli {
namespace {

// In pixels, from a panel's top left corner.
constexpr double kWidth = 760;
constexpr double kHeight = 360;
constexpr double kLeft = 92;
constexpr double kRight = kWidth - 32;
constexpr double kTop = 56;
constexpr double kBottom = kHeight - 52;

// Okabe and Ito's colours, which people with colour blindness can tell apart.
constexpr std::string_view kColours[] = {"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"};

std::string_view colour_of(std::size_t series) { return kColours[series % std::size(kColours)]; }

// The bytes in the character that `text` starts with, or 0 if it is not UTF-8 or XML forbids it.
std::size_t character_size(std::string_view text) {
  constexpr char32_t kMinOfSize[] = {0, 0x20, 0x80, 0x800, 0x10000};
  const auto lead = static_cast<unsigned char>(text[0]);
  const std::size_t size = lead < 0x80 ? 1 : lead < 0xC0 ? 0 : lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : lead < 0xF8 ? 4 : 0;
  if (size == 0 || size > text.size()) return 0;
  char32_t code = size == 1 ? lead : lead & 0x7F >> size;
  for (const char byte : text.substr(1, size - 1)) {
    if ((byte & 0xC0) != 0x80) return 0;
    code = code << 6 | (byte & 0x3F);
  }
  const bool reserved = (code >= 0xD800 && code < 0xE000) || code == 0xFFFE || code == 0xFFFF || code > 0x10FFFF;
  return code < kMinOfSize[size] || reserved ? 0 : size;
}

std::string escaped(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const std::size_t size = character_size(text);
    switch (text[0]) {
      case '&': out += "&amp;"; break;
      case '<': out += "&lt;"; break;
      case '>': out += "&gt;"; break;
      default: out += size == 0 ? "\uFFFD" : text.substr(0, size);
    }
    text.remove_prefix(std::max<std::size_t>(size, 1));
  }
  return out;
}

std::string label(double x, double y, std::string_view text, std::string_view attributes) {
  return fmt::format("<text x=\"{:.1f}\" y=\"{:.1f}\" {}>{}</text>\n", x, y, attributes, escaped(text));
}

bool is_drawn(const Series& series, std::size_t i) { return std::isfinite(series.x[i]) && std::isfinite(series.y[i]); }

/// Maps values to pixels, and has ticks at round numbers.
class Axis {
 public:
  Axis(const Panel& panel, std::vector<double> Series::*values, double first_pixel, double last_pixel)
      : first_pixel_(first_pixel), last_pixel_(last_pixel) {
    for (const Series& series : panel.series) {
      for (std::size_t i = 0; i < series.x.size(); ++i) {
        if (!is_drawn(series, i)) continue;
        low_ = std::min(low_, bounded((series.*values)[i]));
        high_ = std::max(high_, bounded((series.*values)[i]));
      }
    }
    if (low_ > high_) low_ = high_ = 0;
    const double size = std::max(std::abs(low_), std::abs(high_));
    const bool flat = high_ - low_ <= std::max(size * 1e-12, 1 / kMaxMagnitude);
    const double margin = !flat ? (high_ - low_) * 0.03 : size > 1 / kMaxMagnitude ? size / 10 : 1;
    low_ -= margin;
    high_ += margin;
  }

  double pixel(double value) const {
    return first_pixel_ + (bounded(value) - low_) / (high_ - low_) * (last_pixel_ - first_pixel_);
  }

  /// Multiples of 1, 2 or 5 times a power of ten, each with just enough digits to tell it from the next.
  std::vector<std::pair<double, std::string>> ticks() const {
    constexpr double kMaxSteps = 8;
    const double min_value = (high_ - low_) / kMaxSteps;
    const double power = std::pow(10, std::floor(std::log10(min_value)));
    const double step = power * (min_value <= power ? 1 : min_value <= 2 * power ? 2 : min_value <= 5 * power ? 5 : 10);
    const auto exponent = [](double value) { return static_cast<int>(std::floor(std::log10(value) + 1e-9)); };
    const int largest = exponent(std::max(std::abs(low_), std::abs(high_)));
    std::vector<std::pair<double, std::string>> ticks;
    for (auto i = static_cast<std::int64_t>(std::ceil(low_ / step)); i * step <= high_; ++i) {
      const double value = i * step;
      ticks.emplace_back(pixel(value), largest >= -3 && largest < 6
                                           ? fmt::format("{:.{}f}", value, std::max(0, -exponent(step)))
                                           : fmt::format("{:.{}g}", value, largest - exponent(step) + 1));
    }
    return ticks;
  }

 private:
  // Differences of values within this cannot overflow.
  static constexpr double kMaxMagnitude = 1e305;
  static double bounded(double value) { return std::clamp(value, -kMaxMagnitude, kMaxMagnitude); }

  double first_pixel_;
  double last_pixel_;
  double low_ = std::numeric_limits<double>::infinity();
  double high_ = -std::numeric_limits<double>::infinity();
};

std::string frame(const Panel& panel, const Axis& x, const Axis& y) {
  constexpr std::string_view kCentred = R"(text-anchor="middle")";
  std::string grid;
  std::string svg;
  for (const auto& [at, text] : x.ticks()) {
    grid += fmt::format("M{:.1f} {}V{}", at, kTop, kBottom + 4);
    svg += label(at, kBottom + 18, text, kCentred);
  }
  for (const auto& [at, text] : y.ticks()) {
    grid += fmt::format("M{} {:.1f}H{}", kLeft - 4, at, kRight);
    svg += label(kLeft - 8, at + 4, text, R"(text-anchor="end")");
  }
  svg += fmt::format("<path d=\"{}\" stroke=\"#e2e2e2\"/>\n", grid);
  svg += fmt::format("<path d=\"M{} {}V{}H{}\" fill=\"none\" stroke=\"#555\"/>\n", kLeft, kTop, kBottom, kRight);
  svg += label(kLeft, 24, panel.title, R"(font-size="15" font-weight="bold")");
  svg += label((kLeft + kRight) / 2, kBottom + 38, panel.x_label, kCentred);
  return svg + label(-(kTop + kBottom) / 2, 20, panel.y_label, R"svg(text-anchor="middle" transform="rotate(-90)")svg");
}

// A dot is a stroke of no length with round ends, so that one path holds all of a series.
std::string stroke(std::string_view path, std::size_t index, bool points) {
  return fmt::format("<path d=\"{}\" fill=\"none\" stroke=\"{}\" stroke-width=\"{}\"/>\n", path, colour_of(index),
                     points ? 5 : 1.75);
}

// Points that land on a pixel that is already drawn are skipped, which keeps the file small for any amount of data.
std::string path_of(const Series& series, const Axis& x, const Axis& y) {
  using Pixel = std::pair<double, double>;
  const auto snapped = [](double pixel) { return std::round(pixel * 4) / 4; };
  std::string path;
  std::set<Pixel> dots;
  Pixel last;
  for (std::size_t i = 0; i < series.x.size(); ++i) {
    if (!is_drawn(series, i)) continue;
    const Pixel at{snapped(x.pixel(series.x[i])), snapped(y.pixel(series.y[i]))};
    if (series.points && !dots.emplace(std::round(at.first), std::round(at.second)).second) continue;
    if (series.points || i == 0 || !is_drawn(series, i - 1)) {
      path += fmt::format("M{} {}h0", at.first, at.second);
    } else if (at != last) {
      path += fmt::format("L{} {}", at.first, at.second);
    }
    last = at;
  }
  return path;
}

// A row above the axes, where it hides no data.
std::string legend(const Panel& panel) {
  constexpr double kLetterWidth = 7;
  constexpr double kMiddle = kTop - 14;
  std::string svg;
  double x = kLeft;
  for (std::size_t i = 0; i < panel.series.size(); ++i) {
    const Series& series = panel.series[i];
    if (series.label.empty()) continue;
    const double length = series.points ? 0 : 16;
    svg += stroke(fmt::format("M{} {}h{}", x + 2, kMiddle, length), i, series.points);
    svg += label(x + length + 10, kMiddle + 4, series.label, R"(text-anchor="start")");
    x += length + 28 + kLetterWidth * series.label.size();
  }
  return svg;
}

std::string draw(const Panel& panel) {
  for (const Series& series : panel.series) {
    if (series.x.size() == series.y.size()) continue;
    throw Error(
        fmt::format("cannot plot \"{}\": it has {} x and {} y", series.label, series.x.size(), series.y.size()));
  }
  const Axis x(panel, &Series::x, kLeft, kRight);
  const Axis y(panel, &Series::y, kBottom, kTop);
  std::string svg = frame(panel, x, y) + legend(panel);
  for (std::size_t i = 0; i < panel.series.size(); ++i) {
    svg += stroke(path_of(panel.series[i], x, y), i, panel.series[i].points);
  }
  return svg;
}

}  // namespace

void write_plot(const std::filesystem::path& path, const std::vector<Panel>& panels) {
  std::string svg = fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" viewBox=\"0 0 {0} {1}\" fill=\"#222\" "
      "font-family=\"sans-serif\" font-size=\"12\" stroke-linecap=\"round\" stroke-linejoin=\"round\">\n"
      "<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n",
      kWidth, kHeight * panels.size());
  for (std::size_t i = 0; i < panels.size(); ++i) {
    svg += fmt::format("<g transform=\"translate(0 {})\">\n{}</g>\n", kHeight * i, draw(panels[i]));
  }
  save_bytes(svg + "</svg>\n", path);
}

}  // namespace spool::cli
