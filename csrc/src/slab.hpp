// One thread's share of a read: a stretch of epochs, for all signals, from one pass over its records.
#pragma once

#include <set>

#include "selection.hpp"
#include "timeline.hpp"

namespace pysleep {

struct Reading {
  const File& file;
  const Layout& layout;
  const Timeline& timeline;
  const std::vector<Job>& jobs;
  std::vector<Epochs>& results;
};

// A record's time stamp is not where the Timeline has it.
struct MisplacedRecord {};

// Returns the records in which an annotation could not be parsed.
std::set<int64_t> read_slab(const Reading& reading, Range epochs);

}  // namespace pysleep
