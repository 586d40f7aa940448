#include "pysleep/edf.hpp"

#include <algorithm>

#include "annotation_lists.hpp"
#include "epochs.hpp"
#include "parallel.hpp"
#include "records.hpp"
#include "slab.hpp"
#include "text.hpp"

namespace pysleep {
namespace {

constexpr int kMostThreads = 16;                // memory bandwidth is spent before that
constexpr int64_t kLeastSlabSamples = 1 << 18;  // less is not worth a thread
constexpr int64_t kSlabsPerThread = 4;          // so that a slow core does not hold up the rest

// Calls action(file, layout), and puts the file's name before every message.
template <class Action>
auto with_file(const std::filesystem::path& path, Warnings& warnings, Action action) {
  const std::string name = to_utf8(path.string());
  Warnings unnamed;
  auto result = naming(name, [&] {
    const File file(path);
    return action(file, read_layout(file, unnamed), unnamed);
  });
  for (const std::string& warning : unnamed) warnings.push_back(name + ": " + warning);
  return result;
}

void check_options(const ReadOptions& options) {
  if (options.threads < 0) refuse("the number of threads is ", options.threads);
  check_epoch_seconds(options.epoch_seconds);
  if (options.start.num < 0 || options.start.value() > kMaxSeconds) {
    refuse("the range starts at ", options.start.value(), " s, which is not within 0 to ", kMaxDays, " days");
  }
  if (options.stop && options.stop->value() < options.start.value()) {
    refuse("the range stops at ", options.stop->value(), " s, before its start at ", options.start.value(), " s");
  }
}

int64_t count_epochs(const Timeline& timeline, const ReadOptions& options) {
  Fraction stop(timeline.duration(), kSecond);
  if (options.stop && options.stop->value() < stop.value()) stop = *options.stop;
  if (stop.value() <= options.start.value()) return 0;
  const Fraction last = stop / options.epoch_seconds, first = options.start / options.epoch_seconds;
  const int64_t count = floor_div(Wide{last.num} * first.den - Wide{first.num} * last.den, Wide{last.den} * first.den);
  if (count > kMaxEpochs) refuse(count, " epochs are over the limit of ", kMaxEpochs, "; ask for a range");
  return std::max<int64_t>(count, 0);
}

std::vector<Epochs> read_selection(const File& file, const Layout& layout, const Timeline& timeline,
                                   const Selection& selection, const ReadOptions& options, Warnings& warnings) {
  const int64_t count = count_epochs(timeline, options);
  std::vector<Epochs> results = make_epochs(count, selection.lengths);
  int64_t samples = 0;
  for (const Job& job : selection.jobs) samples += job.plan.first_input(count) - job.plan.first_input(0);
  const int64_t threads = std::min(options.threads > 0 ? options.threads : available_cores(), kMostThreads);
  const int64_t slabs =
      std::min({threads > 1 ? threads * kSlabsPerThread : 1, ceil_div(samples, kLeastSlabSamples), count});

  const Reading reading{file, layout, timeline, selection.jobs, results};
  std::vector<std::set<int64_t>> unparsed_in(slabs);
  run_in_parallel(slabs, static_cast<int>(std::min(threads, slabs)), [&](int64_t slab) {
    unparsed_in[slab] = read_slab(reading, {count * slab / slabs, count * (slab + 1) / slabs});
  });
  std::set<int64_t> unparsed;
  for (std::set<int64_t>& records : unparsed_in) unparsed.merge(records);
  warn_of_skipped(unparsed, warnings);
  timeline.warn(warnings);

  for (size_t apart = selection.owners.size(); apart-- > 0; results.pop_back()) {
    subtract(results[selection.owners[apart]], results.back());
  }
  return results;
}

}  // namespace

Header read_header(const std::filesystem::path& path, Warnings& warnings) {
  return with_file(path, warnings, [](const File& file, const Layout& layout, Warnings& notes) {
    const Timeline timeline(file, layout);
    Header header;
    header.duration = seconds(timeline.duration());
    header.start_date = layout.date;
    const std::vector<Run>& runs = timeline.runs();
    for (size_t next = 1; next < runs.size(); ++next) {
      const int64_t ended = timeline.end(runs[next - 1]);
      if (ended < runs[next].onset) header.gaps.emplace_back(seconds(ended), seconds(runs[next].onset));
    }
    for (const StoredChannel& stored : layout.channels) {
      header.channels.push_back(stored.channel);
      if (!stored.fault.empty()) notes.push_back(stored.fault + "; only the other signals can be read");
    }
    if (layout.time) {
      const auto start = *layout.time + std::chrono::nanoseconds(timeline.origin());
      const auto days = std::chrono::floor<std::chrono::days>(start);
      header.start_time = start - days;
      if (layout.date) header.start_date = std::chrono::sys_days(*layout.date) + days;
    }
    return header;
  });
}

std::vector<Annotation> read_annotations(const std::filesystem::path& path, Warnings& warnings,
                                         std::optional<int64_t> records) {
  return with_file(path, warnings, [&](const File& file, const Layout& layout, Warnings& notes) {
    std::vector<Annotation> annotations;
    if (layout.annotations.empty()) return annotations;
    const int64_t origin = Timeline(file, layout).origin();
    std::set<int64_t> unparsed;
    RecordReader reader(file, layout, layout.annotations);
    const int64_t stop = std::min(layout.records, records.value_or(layout.records));
    for (int64_t record = 0; record < stop; ++record) {
      const int64_t place = record % reader.at_once();
      if (place == 0) reader.read({record, std::min(record + reader.at_once(), stop)});
      for (const Slot& slot : layout.annotations) {
        const std::string_view bytes(reader.find(slot) + place * reader.stride(), layout.bytes_of(slot));
        if (parse_lists(bytes, &annotations, origin).skipped_any) unparsed.insert(record);
      }
    }
    warn_of_skipped(unparsed, notes);
    std::stable_sort(annotations.begin(), annotations.end(),
                     [](const Annotation& a, const Annotation& b) { return a.onset < b.onset; });
    return annotations;
  });
}

std::vector<Epochs> read_epochs(const std::filesystem::path& path, const std::vector<Signal>& signals,
                                Warnings& warnings, const ReadOptions& options) {
  return with_file(path, warnings, [&](const File& file, const Layout& layout, Warnings& notes) {
    check_options(options);
    if (layout.channels.empty()) refuse("the file holds annotations but no signals");
    const Selection selection = select_signals(file, layout, signals, options, notes);
    try {
      return read_selection(file, layout, Timeline(file, layout), selection, options, notes);
    } catch (const MisplacedRecord&) {
      try {
        return read_selection(file, layout, Timeline(file, layout, Timeline::kEveryRecord), selection, options, notes);
      } catch (const MisplacedRecord&) {
        refuse("the file changed while it was read");
      }
    }
  });
}

}  // namespace pysleep
