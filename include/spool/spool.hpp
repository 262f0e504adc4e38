// All of spool.
#pragma once

#include <spool/cluster.hpp>
#include <spool/control.hpp>
#include <spool/cpu.hpp>
#include <spool/data.hpp>
#include <spool/dual.hpp>
#include <spool/extend.hpp>
#include <spool/finite_check.hpp>
#include <spool/format.hpp>
#include <spool/graph.hpp>
#include <spool/implicit.hpp>
#include <spool/io.hpp>
#include <spool/layers.hpp>
#include <spool/losses.hpp>
#include <spool/ode.hpp>
#include <spool/onnx.hpp>
#include <spool/ops.hpp>
#include <spool/optimizers.hpp>
#include <spool/plan.hpp>
#include <spool/schedules.hpp>
#include <spool/solvers.hpp>
#include <spool/sparse.hpp>
#include <spool/tape.hpp>
#include <spool/threads.hpp>
#include <spool/trainer.hpp>
#include <spool/transforms.hpp>
