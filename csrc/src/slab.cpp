#include "slab.hpp"

#include <algorithm>

#include "annotation_lists.hpp"
#include "records.hpp"

namespace pysleep {
namespace {

std::vector<Slot> slots_of(const Reading& reading) {
  std::vector<Slot> slots = reading.layout.annotations;
  for (const Job& job : reading.jobs) {
    slots.push_back(job.channel.slot);
    if (job.reference) slots.push_back(job.reference->slot);
  }
  return slots;
}

class SlabReader {
 public:
  SlabReader(const Reading& reading, Range epochs)
      : reading_(reading), layout_(reading.layout), records_(reading.file, reading.layout, slots_of(reading)) {
    tracks_.reserve(reading.jobs.size());
    for (const Job& job : reading.jobs) {
      Epochs& result = reading.results[job.result];
      const Destination destination{epochs, &result.samples[epochs.first * result.length], &result.valid[epochs.first]};
      const int64_t margin = job.plan.filter->reach() + 2;
      const Range inputs{job.plan.first_input(epochs.first) - margin, job.plan.first_input(epochs.stop) + margin};
      tracks_.push_back({job, inputs, Cutter(job.plan, destination)});
      times_.first = std::min(times_.first, time_of(inputs.first, job.rate));
      times_.stop = std::max(times_.stop, time_of(inputs.stop, job.rate));
    }
  }

  std::set<int64_t> read() {
    const Timeline& timeline = reading_.timeline;
    auto run = std::partition_point(timeline.runs().begin(), timeline.runs().end(),
                                    [&](const Run& earlier) { return timeline.end(earlier) <= times_.first; });
    for (; run != timeline.runs().end() && run->onset < times_.stop; ++run) {
      const int64_t first = run->first + std::max<int64_t>(times_.first - run->onset, 0) / layout_.record_time;
      const int64_t stop = std::min(run->stop, run->first + ceil_div(times_.stop - run->onset, layout_.record_time));
      for (int64_t record = first; record < stop; record += records_.at_once()) {
        if (records_.stride() > kPieceBytes) {
          read_in_pieces(*run, record);
        } else {
          read_whole(*run, {record, std::min(record + records_.at_once(), stop)});
        }
      }
    }
    for (Track& track : tracks_) track.cutter.end_run();
    return std::move(unparsed_);
  }

 private:
  struct Track {
    const Job& job;
    Range inputs;  // that bear on the slab
    Cutter cutter;
  };

  static int64_t time_of(int64_t input, Fraction rate) {
    const double time = static_cast<double>(input) / rate.value();
    return static_cast<int64_t>(std::clamp<double>(time, -1, 3 * kMaxSeconds) * kSecond);
  }

  // A run starts at the sample nearest to its time stamp.
  int64_t first_input(const Track& track, const Run& run, int64_t record) const {
    const int64_t samples = track.job.channel.slot.samples;
    return round_times(run.onset, Fraction(samples, layout_.record_time)) + (record - run.first) * samples;
  }

  const char* fetch(int64_t offset, int64_t count) {
    bytes_.resize(std::max<size_t>(bytes_.size(), count + kSlack));
    reading_.file.read(offset, count, bytes_.data());
    return bytes_.data();
  }

  // `locate(slot)` gives the stored samples of one channel.
  template <class Locate>
  void feed(Track& track, int64_t first, int64_t count, Locate locate) {
    const Job& job = track.job;
    const auto decode = job.plan.filter->kernels().decode;
    track.cutter.add(first, count, [&](Cutter::Room room) {
      decode(locate(job.channel.slot), job.channel.scaling, room.channel);
      if (job.reference) decode(locate(job.reference->slot), job.reference->scaling, room.reference);
    });
    track.cutter.render_batches();
  }

  // `locate(slot)` gives the bytes of one annotation signal.
  template <class Locate>
  void check_annotations(const Run& run, int64_t record, Locate locate) {
    for (const Slot& slot : layout_.annotations) {
      const ParsedLists parsed = parse_lists({locate(slot), static_cast<size_t>(layout_.bytes_of(slot))});
      if (parsed.skipped_any) unparsed_.insert(record);
      const bool keeps_time = &slot == &layout_.annotations.front();
      if (keeps_time && !reading_.timeline.fits(run, record, parsed.stamp)) throw MisplacedRecord{};
    }
  }

  void read_whole(const Run& run, Range records) {
    records_.read(records);
    const int64_t stride = records_.stride();
    for (int64_t i = 0; i < records.size(); ++i) {
      check_annotations(run, records.first + i, [&](Slot slot) { return records_.find(slot) + i * stride; });
    }
    for (Track& track : tracks_) {
      const int64_t first = first_input(track, run, records.first);
      const int64_t count = records.size() * track.job.channel.slot.samples;
      if (first >= track.inputs.stop || first + count <= track.inputs.first) continue;
      feed(track, first, count, [&](Slot slot) {
        return StoredSamples{records_.find(slot), layout_.sample_bytes, slot.samples, records.size(), stride};
      });
    }
  }

  // A record can be as long as a night, so of a long one only a piece of one channel is read at a time.
  void read_in_pieces(const Run& run, int64_t record) {
    const int64_t start = layout_.record_offset(record);
    const int width = layout_.sample_bytes;
    check_annotations(run, record, [&](Slot slot) { return fetch(start + slot.offset, layout_.bytes_of(slot)); });
    for (Track& track : tracks_) {
      const int64_t first = first_input(track, run, record);
      const int64_t stop = std::min(first + track.job.channel.slot.samples, track.inputs.stop);
      const int64_t at_once = std::max<int64_t>(kPieceBytes / width / std::ssize(tracks_), 4096);
      for (int64_t input = std::max(first, track.inputs.first); input < stop; input += at_once) {
        const int64_t count = std::min(at_once, stop - input);
        feed(track, input, count, [&](Slot slot) {
          return StoredSamples{fetch(start + slot.offset + (input - first) * width, count * width), width, count, 1, 0};
        });
      }
    }
  }

  const Reading& reading_;
  const Layout& layout_;
  RecordReader records_;
  std::vector<Track> tracks_;
  Range times_{std::numeric_limits<int64_t>::max(), 0};  // nanoseconds that bear on the slab
  std::vector<char> bytes_;
  std::set<int64_t> unparsed_;
};

}  // namespace

std::set<int64_t> read_slab(const Reading& reading, Range epochs) { return SlabReader(reading, epochs).read(); }

}  // namespace pysleep
