#include "timeline.hpp"

#include <algorithm>
#include <cstdlib>

#include "annotation_lists.hpp"
#include "arithmetic.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

std::optional<int64_t> read_stamp(const File& file, const Layout& layout, int64_t record) {
  if (layout.annotations.empty()) return {};
  const Slot slot = layout.annotations.front();
  return parse_lists(file.read(layout.record_offset(record) + slot.offset, layout.bytes_of(slot))).stamp;
}

// Gaps or overlaps, summed up in one warning.
struct Breaks {
  void add(int64_t at, int64_t length) {
    if (count++ == 0) first = message(seconds(length), " s at ", seconds(at), " s");
    total += length;
  }

  std::string text() const {
    return count == 1 ? first : message(first, " and ", count - 1, " more, ", seconds(total), " s in all");
  }

  int64_t count = 0;
  int64_t total = 0;
  std::string first;
};

}  // namespace

Timeline::Timeline(const File& file, const Layout& layout, Method method) : record_time_(layout.record_time) {
  if (layout.channels.empty()) {
    // With no signals there is no first sample, but the stamp still completes the header's whole seconds.
    const int64_t stamp = read_stamp(file, layout, 0).value_or(0);
    origin_ = stamp > 0 && stamp < kSecond ? stamp : 0;
    return;
  }
  if (layout.annotations.empty()) {
    runs_ = {{0, layout.records, 0}};
    return;
  }
  int64_t most_samples = 1;
  for (const StoredChannel& stored : layout.channels) most_samples = std::max(most_samples, stored.slot.samples);
  tolerance_ = record_time_ / (2 * most_samples);
  if (method == kEveryRecord || !search(file, layout)) visit_every_record(file, layout);
}

// False if it meets a record with no time stamp.
bool Timeline::search(const File& file, const Layout& layout) {
  const auto last = read_stamp(file, layout, layout.records - 1);
  for (int64_t first = 0; first < layout.records; first = runs_.back().stop) {
    const auto stamp = read_stamp(file, layout, first);
    if (!stamp || !last) return false;
    start_run(first, *stamp);
    Run& run = runs_.back();
    if (is_on_time(run, layout.records - 1, *last)) run.stop = layout.records;
    for (int64_t outside = layout.records - 1; run.stop < outside;) {
      // Never more than doubling, so that a file of many short runs costs few reads for each.
      const int64_t probe = std::min(2 * run.stop - first - 1, (run.stop + outside) / 2);
      const auto probed = read_stamp(file, layout, probe);
      if (!probed) return false;
      if (is_on_time(run, probe, *probed)) {
        run.stop = probe + 1;
      } else {
        outside = probe;
      }
    }
  }
  return true;
}

void Timeline::visit_every_record(const File& file, const Layout& layout) {
  runs_.clear();
  for (int64_t record = 0; record < layout.records; ++record) {
    const auto stamp = read_stamp(file, layout, record);
    unstamped_ += !stamp;
    if (stamp && unstamped_ == record) {
      // The first stamp there is dates the records before it too.
      runs_.clear();
      start_run(0, *stamp - record * record_time_);
    } else if (record == 0 || (stamp && !is_on_time(runs_.back(), record, *stamp))) {
      start_run(record, stamp.value_or(0));
    }
    runs_.back().stop = record + 1;
  }
}

bool Timeline::is_on_time(const Run& run, int64_t record, int64_t stamp) const {
  return std::abs(stamp - origin_ - onset(run, record)) <= tolerance_;
}

bool Timeline::fits(const Run& run, int64_t record, std::optional<int64_t> stamp) const {
  return stamp ? is_on_time(run, record, *stamp) : unstamped_ > 0;
}

void Timeline::start_run(int64_t record, int64_t stamp) {
  if (runs_.empty()) origin_ = stamp;
  if (std::max(std::abs(stamp), stamp - origin_) > kMaxSeconds * kSecond) {
    refuse("the time stamp of record ", record, " is ", seconds(stamp), " s, beyond the limit of ", kMaxDays, " days");
  }
  if (!runs_.empty() && stamp - origin_ <= onset(runs_.back(), record - 1)) {
    refuse("the time stamps do not advance: record ", record, " is stamped ", seconds(stamp),
           " s, and the one before it ", seconds(origin_ + onset(runs_.back(), record - 1)), " s");
  }
  runs_.push_back({record, record + 1, stamp - origin_});
}

void Timeline::warn(Warnings& warnings) const {
  Breaks gaps, overlaps;
  for (size_t next = 1; next < runs_.size(); ++next) {
    const int64_t ended = end(runs_[next - 1]), resumed = runs_[next].onset;
    (resumed > ended ? gaps : overlaps).add(std::min(ended, resumed), std::abs(resumed - ended));
  }
  if (gaps.count > 0)
    warnings.push_back("there is a gap of " + gaps.text() + "; epochs that overlap a gap are invalid");
  if (overlaps.count > 0) {
    warnings.push_back("records overlap by " + overlaps.text() + "; the earlier record's samples are used");
  }
  if (unstamped_ > 0) {
    warnings.push_back(message("the time stamp is missing or unreadable in ", unstamped_,
                               " of the records; each is taken to follow the one before it"));
  }
}

}  // namespace pysleep
