// From the signals that a caller asks for to the channels of a file.
#pragma once

#include "cutter.hpp"
#include "layout.hpp"

namespace pysleep {

// A channel as it is decoded.
struct Feed {
  Slot slot;
  Scaling scaling;
};

// One Plan, its channels in the file, and the result that it fills.
struct Job {
  Plan plan;
  Fraction rate;  // of the channels
  Feed channel;
  std::optional<Feed> reference;
  size_t result;
};

struct Selection {
  std::vector<Job> jobs;  // none for a signal that has no samples or no range
  // Of each result: first the signals in their order, then the references that are resampled apart.
  std::vector<int64_t> lengths;
  std::vector<size_t> owners;  // the signal that each such reference belongs to
};

Selection select_signals(const File& file, const Layout& layout, const std::vector<Signal>& signals,
                         const ReadOptions& options, Warnings& warnings);

}  // namespace pysleep
