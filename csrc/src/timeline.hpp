// Where a file's records lie in time.
#pragma once

#include "layout.hpp"

namespace pysleep {

// Records that follow each other with no gap.
struct Run {
  int64_t first;
  int64_t stop;
  int64_t onset;  // nanoseconds after the first sample
};

class Timeline {
 public:
  // kSearch finds the gaps by bisection, from a few time stamps. It misses a gap that an overlap cancels, so whoever
  // reads records checks them with fits(), and turns to kEveryRecord if one does not.
  enum Method { kSearch, kEveryRecord };

  Timeline(const File& file, const Layout& layout, Method method = kSearch);

  const std::vector<Run>& runs() const { return runs_; }
  int64_t origin() const { return origin_; }  // the first sample, in nanoseconds after the header's time
  int64_t duration() const { return runs_.empty() ? 0 : end(runs_.back()); }
  int64_t onset(const Run& run, int64_t record) const { return run.onset + (record - run.first) * record_time_; }
  int64_t end(const Run& run) const { return onset(run, run.stop); }

  bool fits(const Run& run, int64_t record, std::optional<int64_t> stamp) const;

  // Tells of gaps, overlaps and missing time stamps.
  void warn(Warnings& warnings) const;

 private:
  bool search(const File& file, const Layout& layout);
  void visit_every_record(const File& file, const Layout& layout);
  bool is_on_time(const Run& run, int64_t record, int64_t stamp) const;
  void start_run(int64_t record, int64_t stamp);

  int64_t record_time_;
  int64_t tolerance_ = 0;
  int64_t origin_ = 0;
  int64_t unstamped_ = 0;
  std::vector<Run> runs_;
};

}  // namespace pysleep
