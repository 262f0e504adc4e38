// Every operator.
#pragma once

#include <spool/ops/fft.hpp>
#include <spool/ops/index.hpp>
#include <spool/ops/linalg.hpp>
#include <spool/ops/movement.hpp>
#include <spool/ops/nn.hpp>
#include <spool/ops/pointwise.hpp>
#include <spool/ops/random.hpp>
#include <spool/ops/reduce.hpp>
