// Bundle adjustment: the errors of p observations of m points by n cameras, and their sparse Jacobian.
#include <memory>
#include <spool/ops.hpp>
#include <spool/plan.hpp>
#include <spool/real.hpp>
#include <spool/tape.hpp>
#include <spool/transforms.hpp>

#include "eval.hpp"

namespace gradbench {
namespace {

using spool::Real;

// A camera is a rotation vector, a centre, a focal length, a principal point and two coefficients of distortion.
constexpr std::int64_t kCameraSize = 11, kPointSize = 3;
// An observation depends on a camera, a point and its own weight.
constexpr std::int64_t kUnknowns = kCameraSize + kPointSize + 1;

// Rodrigues' formula for turning `v` about `r` by the length of `r`, with its limit at zero.
template <class T>
std::array<T, 3> rotated(const T* r, const std::array<T, 3>& v) {
  const T squared = r[0] * r[0] + r[1] * r[1] + r[2] * r[2];
  const auto still = squared == 0;
  const T angle = sqrt(where(still, 1, squared));
  const T cosine = where(still, 1, cos(angle));
  const T across = where(still, 1, sin(angle) / angle);
  const T along = (1 - cosine) / (angle * angle) * (r[0] * v[0] + r[1] * v[1] + r[2] * v[2]);
  std::array<T, 3> result;
  for (int i = 0; i < 3; ++i) {
    const int j = (i + 1) % 3, k = (i + 2) % 3;
    result[i] = cosine * v[i] + across * (r[j] * v[k] - r[k] * v[j]) + along * r[i];
  }
  return result;
}

template <class T>
std::array<T, 2> reprojection_error(const T* camera, const T* point, const T& weight, const T* feature) {
  const std::array<T, 3> seen = rotated(camera, {point[0] - camera[3], point[1] - camera[4], point[2] - camera[5]});
  const T u = seen[0] / seen[2], v = seen[1] / seen[2];
  const T squared = u * u + v * v;
  const T scale = camera[6] * (1 + squared * (camera[9] + squared * camera[10]));
  return {weight * (scale * u + camera[7] - feature[0]), weight * (scale * v + camera[8] - feature[1])};
}

template <class T>
T weight_error(const T& weight) {
  return 1 - weight * weight;
}

Vars observation_errors(const Var& camera, const Var& point, const Var& weight, const Var& feature) {
  const Real w = unpack(weight)[0];
  return {pack(reprojection_error(unpack(camera).data(), unpack(point).data(), w, unpack(feature).data())),
          pack(weight_error(w))};
}

// The two rows of the reprojection error end to end, and the derivative of the weight's error.
Vars observation_slopes(const Var& camera, const Var& point, const Var& weight, const Var& feature) {
  spool::Tape tape;
  std::vector<Real> x, rows;
  for (const Var& part : {camera, point, weight}) {
    for (const Real& element : unpack(part)) x.push_back(tape.watch(element));
  }
  for (const Real& error : reprojection_error(x.data(), &x[kCameraSize], x.back(), unpack(feature).data())) {
    for (const Real& slope : tape.gradient(error, x)) rows.push_back(slope);
  }
  return {pack(rows), pack(tape.gradient(weight_error(x.back()), x.back()))};
}

// A function of one observation, as one of a Scene's arguments().
spool::Function for_each_observation(const spool::Function& f) {
  return [f](const Var& cameras, const Var& points, const Var& weights, const Var& features, const Var& camera_of,
             const Var& point_of) {
    return vmap(f)({gather(cameras, camera_of), gather(points, point_of), weights, features});
  };
}

// GradBench sends one camera, point, weight and feature, and has each tool fill its arrays with copies.
struct Scene {
  explicit Scene(const Input& input) : n(input.count("n")), m(input.count("m")), p(input.count("p")) {
    if (n == 0 || m == 0 || p == 0) throw spool::Error("the fields 'n', 'm' and 'p' must be at least 1");
    if (kCameraSize * n + kPointSize * m + (2 * kUnknowns + 1) * p > std::numeric_limits<std::int32_t>::max()) {
      throw spool::Error("the Jacobian is too large for 32-bit indices");
    }
    const auto copies = [&](const std::string& name, std::int64_t count, std::int64_t size) {
      const Tensor& row = input.tensor(name, 1);
      if (row.size() != size)
        throw spool::Error("the field '" + name + "' must have " + std::to_string(size) + " elements");
      return row.broadcast_to({count, size}).clone();
    };
    cameras = copies("cam", n, kCameraSize);
    points = copies("x", m, kPointSize);
    features = copies("feat", p, 2);
    weights = spool::full({p}, input.number("w"), spool::float64);
    for (std::int64_t i = 0; i < p; ++i) {
      camera_of.push_back(i % n);
      point_of.push_back(i % m);
    }
  }

  // For the observations from `first` up to `end`.
  std::vector<Tensor> arguments(std::int64_t first, std::int64_t end) const {
    const auto indices = [&](const std::vector<std::int64_t>& all) {
      return spool::tensor<std::int64_t>({all.begin() + first, all.begin() + end}, {end - first});
    };
    return {cameras,          points, weights.sliced(0, first, end), features.sliced(0, first, end), indices(camera_of),
            indices(point_of)};
  }

  std::int64_t n, m, p;
  Tensor cameras, points, weights, features;
  std::vector<std::int64_t> camera_of, point_of;
};

// The Jacobian's pattern as compressed rows: two for each observation, and then one for each weight. The columns are
// the cameras, the points and the weights.
struct Pattern {
  void fill(const Scene& scene) {
    starts.resize(3 * scene.p + 1);
    columns.resize((2 * kUnknowns + 1) * scene.p);
    std::int32_t *start = starts.data(), *column = columns.data();
    const auto add = [&](std::int64_t first, std::int64_t count) {
      for (std::int64_t k = 0; k < count; ++k) *column++ = static_cast<std::int32_t>(first + k);
    };
    const auto end_row = [&] { *++start = static_cast<std::int32_t>(column - columns.data()); };
    const std::int64_t first_point = kCameraSize * scene.n, first_weight = first_point + kPointSize * scene.m;
    for (std::int64_t row = 0; row < 2 * scene.p; ++row) {
      add(kCameraSize * scene.camera_of[row / 2], kCameraSize);
      add(first_point + kPointSize * scene.point_of[row / 2], kPointSize);
      add(first_weight + row / 2, 1);
      end_row();
    }
    for (std::int64_t i = 0; i < scene.p; ++i) {
      add(first_weight + i, 1);
      end_row();
    }
  }

  std::vector<std::int32_t> starts, columns;
};

// A reply holds only the first thirty elements of an array, and its last. Zeros fill in for any that it lacks.
template <class T>
Tensor excerpt(std::vector<T> elements) {
  const T last = elements.back();
  elements.resize(2 * kUnknowns);
  elements.push_back(last);
  return spool::tensor(elements);
}

Evaluation scene_errors(const Input& input) {
  const Scene scene(input);
  const Evaluation errors =
      compiled(for_each_observation(observation_errors), scene.arguments(0, scene.p), {"image", "weight"});
  const auto output = [errors, count = spool::scalar(scene.p)] {
    const Output all = errors.output();
    return Output{{"/reproj_error/elements", Var(all.at("image"))[0].value()},
                  {"/reproj_error/repeated", count},
                  {"/w_err/element", Var(all.at("weight"))[0].value()},
                  {"/w_err/repeated", count}};
  };
  return {errors.run, output};
}

// The observations go through one plan in batches, whose intermediate values stay in the cache. Each writes straight
// into the matrix's array of values.
Evaluation scene_jacobian(const Input& input) {
  constexpr std::int64_t kBatchSize = 400;
  struct Batch {
    std::vector<Tensor> arguments, results;
  };
  const Scene scene(input);
  const std::int64_t size = std::min(kBatchSize, scene.p), split = 2 * kUnknowns * scene.p;
  const Tensor values = spool::zeros({split + scene.p}, spool::float64);
  const Tensor rows = values.sliced(0, 0, split).reshaped({scene.p, 2 * kUnknowns});
  std::vector<Batch> batches;
  for (std::int64_t done = 0; done < scene.p; done += size) {
    // The last batch overlaps the one before it, so that all are of one size.
    const std::int64_t first = std::min(done, scene.p - size), end = first + size;
    batches.push_back(
        {scene.arguments(first, end), {rows.sliced(0, first, end), values.sliced(0, split + first, split + end)}});
  }
  const spool::Plan plan = plan_for(for_each_observation(observation_slopes), batches[0].arguments);
  const auto workspace = std::make_shared<spool::Workspace>(plan);
  const auto pattern = std::make_shared<Pattern>();

  const auto run = [=]() mutable {
    for (Batch& batch : batches) replay(plan, *workspace, batch.arguments, batch.results);
    pattern->fill(scene);
  };
  const auto output = [=] {
    return Output{{"/rows", excerpt(pattern->starts)},
                  {"/cols", excerpt(pattern->columns)},
                  {"/vals", excerpt(values.to_vector())}};
  };
  return {run, output};
}

}  // namespace

Module ba() { return {{"objective", scene_errors}, {"jacobian", scene_jacobian}}; }

}  // namespace gradbench
