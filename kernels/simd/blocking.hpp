// Cuts products into items of work: a block of rows against a run of panels.
#pragma once

#include <algorithm>
#include <cstdint>

#include "kernels/simd/strided_loop.hpp"

namespace ferrule::kernels::simd {

struct Block {
  int64_t group;
  int64_t first_row;
  int64_t height;
  int64_t first_panel;
  int64_t end_panel;
};

class Blocking {
 public:
  struct Size {
    int64_t rows;
    int64_t panels;
  };

  /// Workers share out the rows, which keeps each with its own activations from layer to layer. With few rows that
  /// would leave them waiting for the weights, so then each gets a part of the panels.
  Blocking(int64_t groups, Size whole, Size largest, int64_t workers) : groups_(groups), whole_(whole) {
    constexpr int64_t kFewRows = 48;
    const int64_t sharers = groups >= workers ? 1 : workers;
    const bool has_few_rows = whole.rows < sharers * std::min(kFewRows, largest.rows / 2) && whole.panels >= sharers;
    parts_ = has_few_rows ? sharers : 1;
    const int64_t row_sharers = sharers / parts_;
    blocks_ = std::min(divide_up(whole.rows, largest.rows * row_sharers) * row_sharers, whole.rows);
    runs_ = divide_up(whole.panels, largest.panels * parts_);
  }

  int64_t count() const { return groups_ * parts_ * blocks_ * runs_; }
  int64_t most_rows() const { return divide_up(whole_.rows, blocks_); }

  /// It may have no panels.
  Block operator[](int64_t item) const {
    const int64_t block = item / runs_ % blocks_;
    const int64_t part = item / runs_ / blocks_;
    const int64_t run = part % parts_ * runs_ + item % runs_;
    const int64_t first_row = whole_.rows * block / blocks_;
    return {part / parts_, first_row, whole_.rows * (block + 1) / blocks_ - first_row,
            whole_.panels * run / (parts_ * runs_), whole_.panels * (run + 1) / (parts_ * runs_)};
  }

 private:
  int64_t groups_;
  Size whole_;
  int64_t parts_;
  int64_t blocks_;
  int64_t runs_;  ///< in each part
};

}  // namespace ferrule::kernels::simd
