// What a file's header says about its records.
#pragma once

#include "file.hpp"
#include "pysleep/edf.hpp"

namespace pysleep {

// A signal's place in every record.
struct Slot {
  int64_t offset;  // bytes
  int64_t samples;
};

struct StoredChannel {
  bool has_range() const { return channel.physical_min != channel.physical_max && digital_min != digital_max; }
  double gain() const { return (channel.physical_max - channel.physical_min) / (digital_max - digital_min); }
  double offset() const { return channel.physical_min / gain() - digital_min; }
  double scaled_gain() const { return gain() * microvolts_per_unit(channel.unit).value_or(1); }

  Channel channel;
  Slot slot;
  double digital_min;
  double digital_max;
  std::string fault = {};  // why it cannot be read, which bars only those who ask for it
};

struct Layout {
  int64_t record_offset(int64_t record) const { return header_bytes + record * record_bytes; }
  int64_t bytes_of(Slot slot) const { return slot.samples * sample_bytes; }

  int sample_bytes = 2;
  int64_t header_bytes = 0;
  int64_t record_bytes = 0;
  int64_t records = 0;      // the whole ones that the file holds
  int64_t record_time = 0;  // nanoseconds
  std::vector<StoredChannel> channels;
  std::vector<Slot> annotations;
  std::optional<std::chrono::seconds> time;
  std::optional<std::chrono::year_month_day> date;
};

Layout read_layout(const File& file, Warnings& warnings);

}  // namespace pysleep
