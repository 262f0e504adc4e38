// A flight as SVG: its path from above, beside its height and its thrusts over time.
#pragma once

#include <fmt/format.h>

#include "quadrotor.hpp"

namespace quadrotor {

using Path = std::vector<std::array<double, 2>>;

struct Flight {
  Path path;
  /// What the controller expected, at some of its steps.
  std::vector<Path> plans;
  /// These are against time.
  Path heights;
  std::array<Path, kControls> thrusts;
  /// The point of the path at which the gust strikes.
  std::size_t gust = 0;
};

/// A rectangle of the picture, with the range of values that each side spans.
struct Panel {
  double left, top, width, height;
  double min_x, max_x, min_y, max_y;

  double x(double value) const { return left + width * (value - min_x) / (max_x - min_x); }
  double y(double value) const { return top + height * (max_y - value) / (max_y - min_y); }

  std::string line(const Path& points, std::string_view colour, std::string_view style = "") const {
    std::string list;
    for (const auto& [across, up] : points) list += fmt::format("{:.1f},{:.1f} ", x(across), y(up));
    return fmt::format("<polyline points='{}' fill='none' stroke='{}' {}/>\n", list, colour, style);
  }

  std::string disc(double across, double up, double pixels, std::string_view colour) const {
    return fmt::format("<circle cx='{:.1f}' cy='{:.1f}' r='{:.1f}' fill='{}'/>\n", x(across), y(up), pixels, colour);
  }

  /// The offsets are in pixels.
  std::string text(double across, double up, std::string_view words, double right = 0, double down = 4,
                   std::string_view style = "text-anchor='middle'") const {
    return fmt::format("<text x='{:.1f}' y='{:.1f}' {}>{}</text>\n", x(across) + right, y(up) + down, style, words);
  }

  std::string axes(std::string_view title, std::string_view x_label, double x_step, double y_step) const {
    std::string svg = text(min_x, max_y, title, 0, -10, "font-weight='bold'");
    for (int i = static_cast<int>(std::ceil(min_x / x_step)); i * x_step <= max_x; ++i) {
      const double at = i * x_step;
      svg += line({{at, min_y}, {at, max_y}}, "#e6e6e6") + text(at, min_y, fmt::format("{:g}", at), 0, 16);
    }
    for (int i = static_cast<int>(std::ceil(min_y / y_step)); i * y_step <= max_y; ++i) {
      const double at = i * y_step;
      svg += line({{min_x, at}, {max_x, at}}, "#e6e6e6") +
             text(min_x, at, fmt::format("{:g}", at), -6, 4, "text-anchor='end'");
    }
    return svg + line({{min_x, max_y}, {min_x, min_y}, {max_x, min_y}}, "#555") +
           text((min_x + max_x) / 2, min_y, x_label, 0, 34);
  }
};

inline std::string as_svg(const Flight& flight) {
  constexpr std::string_view kFlown = "#0b5cad", kPlanned = "#e08a00", kThick = "stroke-width='2.5'";
  constexpr std::string_view kRotors[] = {"#0b5cad", "#d1495b", "#1b9e77", "#7b5ea7"};
  const double end = flight.heights.back()[0];
  const Panel above{50, 40, 400, 400, -0.25, 2.25, -0.25, 2.25};
  const Panel height{510, 40, 370, 130, 0, end, -0.1, 1.2}, thrust{510, 240, 370, 200, 0, end, -0.2, kMaxThrust + 0.2};

  std::string svg = above.axes("The path from above, in metres", "x", 0.5, 0.5);
  svg += above.disc(kPillarX, kPillarY, above.x(kClearance) - above.x(0), "#d5d5d5");
  svg += above.text(kPillarX, kPillarY, "keep out");
  for (const Path& plan : flight.plans) svg += above.line(plan, kPlanned, "stroke-dasharray='5 3'");
  svg += above.line(flight.path, kFlown, kThick);
  const auto mark = [&](const std::array<double, 2>& at, std::string_view name, double right, double down) {
    return above.disc(at[0], at[1], 4, "#222") + above.text(at[0], at[1], name, right, down);
  };
  svg += mark(flight.path[0], "start", 0, 19) + mark(flight.path[flight.gust], "gust", -22, 4) +
         mark({kGoalX, kGoalY}, "goal", 0, 19);
  svg += above.line({{1.5, 0.1}, {1.7, 0.1}}, kFlown, kThick) + above.text(1.7, 0.1, "flown", 8, 4, "");
  svg += above.line({{1.5, -0.05}, {1.7, -0.05}}, kPlanned, "stroke-dasharray='5 3'") +
         above.text(1.7, -0.05, "planned", 8, 4, "");

  svg += height.axes("Height, in metres", "seconds", 1, 0.5) + height.line(flight.heights, kFlown, kThick);
  svg += thrust.axes("The four thrusts and their bounds, in m/s²", "seconds", 1, 1);
  for (const double bound : {0.0, kMaxThrust})
    svg += thrust.line({{0, bound}, {end, bound}}, "#555", "stroke-dasharray='2 3'");
  for (int i = 0; i < kControls; ++i) svg += thrust.line(flight.thrusts[i], kRotors[i], "stroke-width='1.5'");
  return "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 900 490' font-family='sans-serif' font-size='13'>\n"
         "<rect width='900' height='490' fill='white'/>\n" +
         svg + "</svg>\n";
}

}  // namespace quadrotor
