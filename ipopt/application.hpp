// All that talks to Ipopt.
#pragma once

#include <spool/ipopt.hpp>

#include "problem.hpp"

namespace Ipopt {
class IpoptApplication;
}

namespace spool::detail::nlp {

struct Outcome {
  Point point;
  IpoptStatus status = IpoptStatus::failed;
  std::string message;
  std::int64_t iterations = 0;
};

class Application {
 public:
  /// Throws for an option that Ipopt refuses.
  explicit Application(IpoptOptions options);

  /// A start that has multipliers is a warm one.
  Outcome solve(Problem& problem, const Limits& limits, const Point& start) const;

 private:
  void set_options(bool warm) const;

  IpoptOptions options_;
  std::shared_ptr<Ipopt::IpoptApplication> ipopt_;
};

}  // namespace spool::detail::nlp
