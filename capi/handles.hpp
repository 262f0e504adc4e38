// The handles that more than one source needs.
#pragma once

#include <spool/trainer.hpp>

#include "boundary.hpp"
#include "ports.hpp"

struct spool_tensor : spool::capi::Handle<spool_tensor> {
  static constexpr char kKind[] = "spool_tensor";

  /// Always contiguous.
  spool::Tensor value;
};

struct spool_graph : spool::capi::Handle<spool_graph> {
  static constexpr char kKind[] = "spool_graph";
  explicit spool_graph(spool::Graph graph);

  spool::Graph value;
  spool::capi::Signature signature;
};

struct spool_options : spool::capi::Handle<spool_options> {
  static constexpr char kKind[] = "spool_options";

  spool::TrainOptions value;
};
